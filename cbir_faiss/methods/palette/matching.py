"""How well pictures supply a wanted palette: each wanted share is filled from the nearest colours they have.

A unit of area costs r² / (r² + σ²) at colour distance r, and is used only once. The distance is the mean cost
per wanted area: 0 for a perfect match, near 1 for none. Area that nobody asked for is free.
"""

from collections.abc import Sequence

import numpy as np
from PIL import ImageColor

from cbir_faiss.kernels import kernel
from cbir_faiss.methods.palette import space
from cbir_faiss.metrics.signature import COLORS

_TOLERANCE = np.float32(0.16**2)
_MOST_PRUNED = 4096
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
    size = np.uint64(matrix.shape[1] // 4)  # not a constant, or LLVM unrolls the loop instead of vectorising it
    for row in range(len(matrix)):
        if not allowed[row]:
            continue
        # At any price t, filling share s costs at least s·t − Σ supply·max(0, t − cost). Most rows end here.
        bound, limit = f32(0), best[worst_place] * total + f32(1e-6)
        for want in range(count):
            share, x, y, z = wanted[0, want], wanted[1, want], wanted[2, want], wanted[3, want]
            at_low = at_middle = at_high = f32(0)
            for color in range(size):
                squared = (matrix[row, size + color] - x) ** 2 + (matrix[row, 2 * size + color] - y) ** 2
                squared += (matrix[row, 3 * size + color] - z) ** 2
                cost = costs[want, color] = squared / (squared + _TOLERANCE)
                at_low += matrix[row, color] * max(f32(0.2) - cost, f32(0))
                at_middle += matrix[row, color] * max(f32(0.55) - cost, f32(0))
                at_high += matrix[row, color] * max(f32(0.85) - cost, f32(0))
            bound += max(f32(0.2) * share - at_low, f32(0.55) * share - at_middle, f32(0.85) * share - at_high, f32(0))
            if bound > limit:
                break
        if bound > limit:
            continue
        for want in range(count):
            needs[want] = wanted[0, want]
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
    total = np.float32(0)
    while True:
        least, to, source = np.float32(2), 0, 0
        for want in range(len(needs)):
            for color in range(len(supplies) if needs[want] > 0 else 0):
                if supplies[color] > 0 and costs[want, color] < least:
                    least, to, source = costs[want, color], want, color
        if least > 1:
            return total
        moved = min(needs[to], supplies[source])
        needs[to] -= moved
        supplies[source] -= moved
        total += moved * least


@kernel
def _surplus(costs: np.ndarray, unused: np.ndarray) -> np.float32:
    total = np.float32(0)
    for color in range(len(unused)):
        total += unused[color] * max(np.float32(1) - np.float32(2) * costs[:, color].min(), np.float32(0))
    return total
