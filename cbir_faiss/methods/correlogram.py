"""The colour autocorrelogram (Huang et al., 1997)."""

import dataclasses

import numpy as np

from cbir_faiss.kernels import inner_kernel, kernel
from cbir_faiss.methods.base import ColorMap, Method
from cbir_faiss.methods.context import ImageContext
from cbir_faiss.metrics import ChiSquare

COLORS = 64
_OUTSIDE = 255


@dataclasses.dataclass(frozen=True)
class Correlogram(Method):
    """Per RGB colour and chessboard distance: the share of pairs whose second pixel has that colour too."""

    distances: tuple[int, ...] = (1, 3, 5, 7)

    name = "correlogram"
    finds = "Same patches of colour"
    summary = "How likely each colour is to recur a few pixels away."
    metric = ChiSquare()
    built_by_default = True

    def __post_init__(self) -> None:
        self.require_integers("distances", 1, 63, several=True)  # 4·d matches are counted in a byte

    @property
    def dim(self) -> int:
        return COLORS * len(self.distances)

    def color_map(self, context: ImageContext) -> ColorMap:
        return ColorMap(rgb_colors(context.packed, 0)[:-1], np.arange(self.dim) // len(self.distances))

    def describe(self, context: ImageContext) -> np.ndarray:
        return _correlogram(context.packed, np.array(self.distances), max(self.distances))


@kernel
def _correlogram(packed: np.ndarray, distances: np.ndarray, margin: int) -> np.ndarray:
    """`margin` is the largest distance. It is given, since numba is slow to compile `max`."""
    height, width = packed.shape
    colors = rgb_colors(packed, margin)
    shares = np.zeros((COLORS, len(distances)))
    areas = np.zeros(COLORS, np.int64)
    for y in range(height):
        for color in colors[y, margin : margin + width]:
            areas[color] += 1
    for column, distance in enumerate(distances):
        matches = _matches(colors, height, distance)
        outside = _pairs_outside(colors[:height, margin : margin + width], distance)
        for color in range(COLORS):
            shares[color, column] = 2 * matches[color] / max(8 * distance * areas[color] - outside[color], 1)
    return shares.ravel()


@inner_kernel
def rgb_colors(packed: np.ndarray, margin: int) -> np.ndarray:
    """RGB colours with a border that matches none of them, so that no offset needs a bounds check."""
    height, width = packed.shape
    colors = np.full((height + margin + 1, width + 2 * margin), _OUTSIDE, np.uint8)
    for y in range(height):
        row = colors[y, margin:]
        for x in range(width):
            word = packed[y, x]
            row[x] = (word >> 2 & 0x30) | (word >> 12 & 0x0C) | (word >> 22 & 0x03)
    return colors


@inner_kernel
def _matches(colors: np.ndarray, height: int, distance: int) -> np.ndarray:
    """Per colour, the unordered pairs at this distance that share it: each pixel looks at half its ring."""
    u64 = np.uint64
    stride = colors.shape[1]
    flat = colors.ravel()
    size = height * stride
    same = np.zeros(size, np.uint8)
    for step in range(distance):
        below_left = flat[distance * stride - step - 1 :]
        below_right = flat[distance * stride + step :]
        left = flat[step * stride - distance if step else distance * stride + distance :]
        right = flat[step * stride + distance :]
        _add_matches(same, flat, below_left, below_right, left, right)
    totals = np.zeros((4, 256), np.int32)
    for index in range(size // 4):
        for table in range(4):
            totals[table, flat[u64(4 * index + table)]] += same[u64(4 * index + table)]
    for index in range(size // 4 * 4, size):
        totals[0, flat[index]] += same[index]
    return totals[0] + totals[1] + totals[2] + totals[3]


@kernel
def _add_matches(
    same: np.ndarray, colors: np.ndarray, a: np.ndarray, b: np.ndarray, c: np.ndarray, d: np.ndarray
) -> None:
    for index in range(len(same)):
        color = colors[index]
        same[index] += (color == a[index]) + (color == b[index]) + (color == c[index]) + (color == d[index])


@inner_kernel
def _pairs_outside(colors: np.ndarray, distance: int) -> np.ndarray:
    """Per colour, how many ring positions of its pixels fall outside the picture."""
    height, width = colors.shape
    outside = np.zeros(COLORS, np.int64)
    for y in range(height):
        outer_rows, inner_rows = _reach(y, distance, height), _reach(y, distance - 1, height)
        x = 0
        while x < width:
            inside = outer_rows * _reach(x, distance, width) - inner_rows * _reach(x, distance - 1, width)
            outside[colors[y, x]] += 8 * distance - inside
            x = max(x + 1, width - distance) if inside == 8 * distance else x + 1
    return outside


@kernel
def _reach(position: int, radius: int, length: int) -> int:
    return min(position + radius, length - 1) - max(position - radius, 0) + 1
