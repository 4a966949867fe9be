"""How well pictures supply a wanted palette: each wanted share is filled from the nearest colours they have.

A unit of area costs r² / (r² + σ²) at colour distance r, and is used only once. The distance is the mean cost
per wanted area: 0 for a perfect match, near 1 for none. Area that nobody asked for is free.
"""

from collections.abc import Sequence

import numpy as np
from PIL import ImageColor

from cbir_faiss.kernels import copy_into, inner_kernel, kernel
from cbir_faiss.methods.palette import space
from cbir_faiss.methods.palette.bound import ONE, PRICES, TOLERANCE, least_cost, tables_for
from cbir_faiss.metrics.prefetch import prefetch_bytes
from cbir_faiss.metrics.signature import COLORS

_MOST_PRUNED = 4096
_USED_BITS = np.float32(2).view(np.int32)
_BLOCK = 1024
_SURPLUS = np.float32(0.02)
"""A tie-breaker: of two pictures with enough of a colour, the one nearer the wanted share comes first."""


def as_array(wishes: Sequence[tuple[str, float]]) -> np.ndarray:
    """(4, n) shares and coordinates. The largest come first, as they rule out most pictures."""
    ordered = sorted(wishes, key=lambda wish: (-wish[1], wish[0]))
    points = space.from_srgb(np.array([ImageColor.getrgb(color) for color, _ in ordered]))
    return np.ascontiguousarray([[share / 100 for _, share in ordered], *points.T], np.float32)


def match(
    wanted: np.ndarray, matrix: np.ndarray, sketches: np.ndarray, allowed: np.ndarray, k: int
) -> tuple[np.ndarray, np.ndarray]:
    """The rows that may be among the best k for (4, n) wanted shares and colours, ascending, and their distances."""
    return _match(wanted, tables_for(wanted), matrix, sketches, allowed, k)


@kernel
def _match(
    wanted: np.ndarray, tables: np.ndarray, matrix: np.ndarray, sketches: np.ndarray, allowed: np.ndarray, k: int
) -> tuple[np.ndarray, np.ndarray]:
    f32 = np.float32
    count, total = wanted.shape[1], wanted[0].sum()
    rows, distances, kept = np.empty(len(matrix), np.int64), np.empty(len(matrix), f32), 0
    best, worst_place = np.full(min(k, _MOST_PRUNED), f32(9)), 0
    costs, needs, supplies = np.empty((count, COLORS), f32), np.empty(count, f32), np.empty(matrix.shape[1] // 4, f32)
    contenders = np.empty(_BLOCK, np.int64)
    for start in range(0, len(matrix), _BLOCK):
        found = _sifted(tables, sketches, allowed, start, best[worst_place] * total + f32(1e-6), contenders)
        for row in contenders[:found]:
            prefetch_bytes(np.intp(matrix.ctypes.data) + row * matrix.strides[0], matrix.strides[0])
        for row in contenders[:found]:
            limit = best[worst_place] * total + f32(1e-6)
            if not _may_cost_less(wanted, matrix[row], costs, limit):
                continue
            copy_into(supplies, matrix[row, :COLORS])
            copy_into(needs, wanted[0])
            filling = _filling_cost(costs, needs, supplies, limit)
            if filling > limit:
                continue
            distance = filling / total + _SURPLUS * _surplus(costs, supplies)
            rows[kept], distances[kept], kept = row, distance, kept + 1
            if distance < best[worst_place] and k <= _MOST_PRUNED:
                best[worst_place] = distance
                worst_place = int(best.argmax())
    return rows[:kept], distances[:kept]


@kernel
def _sifted(
    tables: np.ndarray, sketches: np.ndarray, allowed: np.ndarray, start: int, limit: float, contenders: np.ndarray
) -> int:
    """Lists the rows of a block whose sketches do not rule them out, and returns their number."""
    count, first = min(len(contenders), len(sketches) - start), np.intp(sketches.ctypes.data)
    bounds, steps, found = np.zeros(count, np.int32), np.int32(ONE * limit), 0
    for number in range(len(tables)):
        table = np.intp(tables.ctypes.data) + number * tables.strides[0]
        for place in range(count):
            if allowed[np.uint64(start + place)]:
                bounds[place] += least_cost(first + (start + place) * sketches.strides[0], table)
    for place in range(count):
        if bounds[place] <= steps and allowed[start + place]:
            contenders[found] = start + place
            found += 1
    return found


@inner_kernel
def _may_cost_less(wanted: np.ndarray, palette: np.ndarray, costs: np.ndarray, limit: np.float32) -> bool:
    """Fills in `costs`, and says whether a bound stays within `limit`. It is tighter than that of the sketch."""
    f32, size = np.float32, np.uint64(len(palette) // 4)  # no constant, or LLVM unrolls what it should vectorise
    low, middle, high, bound = f32(PRICES[0]), f32(PRICES[1]), f32(PRICES[2]), f32(0)
    for want in range(len(costs)):
        share, x, y, z = wanted[0, want], wanted[1, want], wanted[2, want], wanted[3, want]
        at_low, at_middle, at_high = share * low, share * middle, share * high
        for color in range(size):
            squared = (palette[size + color] - x) ** 2 + (palette[2 * size + color] - y) ** 2
            squared += (palette[3 * size + color] - z) ** 2
            costs[want, color] = cost = squared / (squared + TOLERANCE)
            at_low -= palette[color] * max(low - cost, f32(0))
            at_middle -= palette[color] * max(middle - cost, f32(0))
            at_high -= palette[color] * max(high - cost, f32(0))
        bound += max(at_low, at_middle, at_high, f32(0))
    return bool(bound <= limit)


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
