"""How well pictures supply a wanted palette: each wanted share is filled from the nearest colours they have.

A unit of area costs r² / (r² + σ²) at colour distance r, and is used only once. The distance is the mean cost
per wanted area: 0 for a perfect match, near 1 for none. Area that nobody asked for is free.
"""

from collections.abc import Sequence

import numpy as np
from PIL import ImageColor

from cbir_faiss.kernels import kernel
from cbir_faiss.methods.palette import space
from cbir_faiss.methods.palette.lanes import savings
from cbir_faiss.metrics.prefetch import CACHE_LINE, prefetch
from cbir_faiss.metrics.signature import COLORS

_TOLERANCE = np.float32(0.16**2)
_MOST_PRUNED = 4096
_USED_BITS = np.float32(2).view(np.int32)
_TOGETHER, _BYTES_AHEAD = 6, 4096
"""So many colours are priced between checks, since a branch that cannot be predicted costs more than one of them."""
_SURPLUS = np.float32(0.02)
"""A tie-breaker: of two pictures with enough of a colour, the one nearer the wanted share comes first."""


def as_array(wishes: Sequence[tuple[str, float]]) -> np.ndarray:
    """(4, n) shares and coordinates. The largest come first, as they rule out most pictures."""
    ordered = sorted(wishes, key=lambda wish: (-wish[1], wish[0]))
    points = space.from_srgb(np.array([ImageColor.getrgb(color) for color, _ in ordered]))
    return np.ascontiguousarray([[share / 100 for _, share in ordered], *points.T], np.float32)


@kernel
def match(wanted: np.ndarray, matrix: np.ndarray, allowed: np.ndarray, k: int) -> np.ndarray:
    """Each row's distance from (4, n) wanted shares and colours; −1 where it cannot be in the best k."""
    f32 = np.float32
    count, total = wanted.shape[1], wanted[0].sum()
    distances = np.full(len(matrix), f32(-1))
    best, worst_place = np.full(min(k, _MOST_PRUNED), f32(9)), 0
    costs, needs, supplies = np.empty((count, COLORS), f32), np.empty(count, f32), np.empty(COLORS, f32)
    low, middle, high = prices = f32(0.2), f32(0.55), f32(0.85)
    for row in range(len(matrix)):
        if not allowed[row]:
            continue
        # At any price t, filling share s costs at least s·t − Σ supply·max(0, t − cost). Most rows end here.
        bound, limit = f32(0), best[worst_place] * total + f32(1e-6)
        address = np.intp(matrix.ctypes.data) + row * matrix.strides[0]
        for line in range(0, 4 * 4 * COLORS, CACHE_LINE):
            prefetch(address + _BYTES_AHEAD + line)
        for want in range(count):
            share, point = wanted[0, want], (wanted[1, want], wanted[2, want], wanted[3, want])
            at_low, at_middle, at_high = savings(address, point, _TOLERANCE, prices)
            bound += max(low * share - at_low, middle * share - at_middle, high * share - at_high, f32(0))
            if want % _TOGETHER == _TOGETHER - 1 and bound > limit:
                break
        if bound > limit:
            continue
        for want in range(count):
            needs[want] = wanted[0, want]
            for color in range(COLORS):
                squared = f32(0)
                for axis in range(1, 4):
                    squared += (matrix[row, axis * COLORS + color] - wanted[axis, want]) ** 2
                costs[want, color] = squared / (squared + _TOLERANCE)
        for color in range(COLORS):
            supplies[color] = matrix[row, color]
        distances[row] = distance = _filling_cost(costs, needs, supplies) / total + _SURPLUS * _surplus(costs, supplies)
        if distance < best[worst_place] and k <= _MOST_PRUNED:
            best[worst_place] = distance
            worst_place = int(best.argmax())
    return distances


@kernel
def _filling_cost(costs: np.ndarray, needs: np.ndarray, supplies: np.ndarray) -> np.float32:
    """Moves area along the cheapest pair first. `supplies` is left holding what was not used."""
    total, left = np.float32(0), costs.ravel().copy()
    bits = left.view(np.int32)  # the least of integers vectorises, and these order as their floats do
    while True:
        least = _USED_BITS
        for pair in range(len(bits)):
            least = min(least, bits[pair])
        if least == _USED_BITS:
            return total
        pair = 0
        while bits[pair] != least:
            pair += 1
        to, source = pair // COLORS, pair % COLORS
        moved = min(needs[to], supplies[source])
        needs[to] -= moved
        supplies[source] -= moved
        total += moved * left[pair]
        for place in range(to * COLORS, (to + 1) * COLORS) if needs[to] <= 0 else range(source, len(bits), COLORS):
            bits[place] = _USED_BITS


@kernel
def _surplus(costs: np.ndarray, unused: np.ndarray) -> np.float32:
    total = np.float32(0)
    for color in range(len(unused)):
        total += unused[color] * max(np.float32(1) - np.float32(2) * costs[:, color].min(), np.float32(0))
    return total
