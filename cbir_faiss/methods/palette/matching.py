"""How well pictures supply a wanted palette: each wanted share is filled from the nearest colours they have.

A unit of area costs r² / (r² + σ²) at colour distance r, and is used only once. The distance is the mean cost
per wanted area: 0 for a perfect match, near 1 for none. Area that nobody asked for is free.
"""

from collections.abc import Sequence

import numpy as np
from PIL import ImageColor

from cbir_faiss.kernels import copy_into, kernel
from cbir_faiss.methods.palette import space
from cbir_faiss.methods.palette.lanes import TOLERANCE, laid_out, least_cost
from cbir_faiss.metrics.prefetch import CACHE_LINE, prefetch
from cbir_faiss.metrics.signature import COLORS

_MOST_PRUNED = 4096
_USED_BITS = np.float32(2).view(np.int32)
_BYTES_AHEAD = 4096
_SURPLUS = np.float32(0.02)
"""A tie-breaker: of two pictures with enough of a colour, the one nearer the wanted share comes first."""


def as_array(wishes: Sequence[tuple[str, float]]) -> np.ndarray:
    """(4, n) shares and coordinates. The largest come first, as they rule out most pictures."""
    ordered = sorted(wishes, key=lambda wish: (-wish[1], wish[0]))
    points = space.from_srgb(np.array([ImageColor.getrgb(color) for color, _ in ordered]))
    return np.ascontiguousarray([[share / 100 for _, share in ordered], *points.T], np.float32)


def match(wanted: np.ndarray, matrix: np.ndarray, allowed: np.ndarray, k: int) -> np.ndarray:
    """Each row's distance from (4, n) wanted shares and colours; −1 where it cannot be in the best k."""
    return _match(wanted, laid_out(wanted), matrix, allowed, k)


@kernel
def _match(wanted: np.ndarray, blocks: np.ndarray, matrix: np.ndarray, allowed: np.ndarray, k: int) -> np.ndarray:
    f32 = np.float32
    count, total = wanted.shape[1], wanted[0].sum()
    distances = np.full(len(matrix), f32(-1))
    best, worst_place = np.full(min(k, _MOST_PRUNED), f32(9)), 0
    costs, needs, supplies = np.empty((count, COLORS), f32), np.empty(count, f32), np.empty(matrix.shape[1] // 4, f32)
    for row in range(len(matrix)):
        if not allowed[row]:
            continue
        bound, limit = f32(0), best[worst_place] * total + f32(1e-6)
        address = np.intp(matrix.ctypes.data) + row * matrix.strides[0]
        for line in range(0, 4 * 4 * COLORS, CACHE_LINE):
            prefetch(address + _BYTES_AHEAD + line)
        for block in range(len(blocks)):
            bound += least_cost(address, np.intp(blocks.ctypes.data) + block * blocks.strides[0])
            if bound > limit:  # most rows end here
                break
        if bound > limit:
            continue
        palette, size = matrix[row], np.uint64(len(supplies))  # no constant, or LLVM unrolls what it should vectorise
        for want in range(count):
            needs[want], x, y, z = wanted[0, want], wanted[1, want], wanted[2, want], wanted[3, want]
            for color in range(size):
                squared = (palette[size + color] - x) ** 2 + (palette[2 * size + color] - y) ** 2
                squared += (palette[3 * size + color] - z) ** 2
                costs[want, color] = squared / (squared + TOLERANCE)
        copy_into(supplies, palette[:COLORS])
        filling = _filling_cost(costs, needs, supplies, limit)
        if filling > limit:
            continue
        distances[row] = distance = filling / total + _SURPLUS * _surplus(costs, supplies)
        if distance < best[worst_place] and k <= _MOST_PRUNED:
            best[worst_place] = distance
            worst_place = int(best.argmax())
    return distances


@kernel
def _filling_cost(costs: np.ndarray, needs: np.ndarray, supplies: np.ndarray, limit: np.float32) -> np.float32:
    """Moves area along the cheapest pair first, until that passes `limit`. `supplies` keeps what was not used."""
    total, left, unmoved = np.float32(0), costs.ravel().copy(), min(needs.sum(), supplies.sum())
    bits = left.view(np.int32)  # the least of integers vectorises, and these order as their floats do
    while True:
        least, pair = _USED_BITS, np.int32(len(bits))
        for place in range(len(bits)):
            least = min(least, bits[place])
        if least == _USED_BITS:
            return total
        for place in range(len(bits)):
            pair = min(pair, np.int32(place if bits[place] == least else len(bits)))
        if total + unmoved * left[pair] > limit:
            return total + unmoved * left[pair]
        to, source = pair // COLORS, pair % COLORS
        moved = min(needs[to], supplies[source])
        needs[to] -= moved
        supplies[source] -= moved
        total, unmoved = total + moved * left[pair], unmoved - moved
        for place in range(to * COLORS, (to + 1) * COLORS) if needs[to] <= 0 else range(source, len(bits), COLORS):
            bits[place] = _USED_BITS


@kernel
def _surplus(costs: np.ndarray, unused: np.ndarray) -> np.float32:
    total = np.float32(0)
    for color in range(len(unused)):
        total += unused[color] * max(np.float32(1) - np.float32(2) * costs[:, color].min(), np.float32(0))
    return total
