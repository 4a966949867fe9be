"""Lim and Lu's uniform HSV grid, and the statistics of each of its bins."""

import dataclasses
import math
from typing import NamedTuple

import numpy as np

from cbir_faiss.errors import InvalidInputError
from cbir_faiss.kernels import kernel
from cbir_faiss.methods.base import ColorMap, Method
from cbir_faiss.methods.context import ImageContext, shared

type Levels = tuple[int, int, int]
MAX_BINS = 4096

# A working image has under 2**18 pixels and under 2**9 a side, so two sums fit in one 64-bit word.
_COUNT_SHIFT = 40
_Y_SHIFT = 32


@dataclasses.dataclass(frozen=True)
class BinnedMethod(Method):
    """A method over the HSV grid."""

    levels: Levels = (21, 3, 3)
    """Hues, saturations and values."""

    def __post_init__(self) -> None:
        self.require_integers("levels", 1, 360, several=True)
        if len(self.levels) != 3 or self.bins > MAX_BINS:
            raise InvalidInputError(
                f"{self.name} cannot take levels={self.levels}. "
                f"Give hues, saturations and values that make at most {MAX_BINS} bins."
            )

    @property
    def bins(self) -> int:
        return math.prod(self.levels)

    def color_map(self, context: ImageContext) -> ColorMap:
        return ColorMap(color_bins(context, self.levels), np.arange(self.dim) % self.bins)


class Moments(NamedTuple):
    """Per bin, in exact integers: the pixel count, Σx, Σy and Σ(x² + y²)."""

    area: np.ndarray
    sum_x: np.ndarray
    sum_y: np.ndarray
    sum_squares: np.ndarray


@shared
def color_bins(context: ImageContext, levels: Levels) -> np.ndarray:
    """Each pixel's bin: (H, W) `uint16`."""
    return _color_bins(context.packed, *levels)


@shared
def bin_areas(context: ImageContext, levels: Levels) -> np.ndarray:
    return _count(color_bins(context, levels), math.prod(levels))


@shared
def bin_moments(context: ImageContext, levels: Levels) -> Moments:
    return Moments(*_moments(color_bins(context, levels), math.prod(levels)))


@shared
def bin_variances(context: ImageContext, levels: Levels) -> np.ndarray:
    """V: the mean squared distance of each bin's pixels from their centroid."""
    return _variances(*bin_moments(context, levels))


@kernel
def hexcone(word: int) -> tuple[np.float32, np.float32, np.float32]:
    """A packed pixel's largest sample, its chroma c, and its hue as a turn from 0 to 6c."""
    f32 = np.float32
    r, g, b = f32(np.uint8(word)), f32(np.uint8(word >> 8)), f32(np.uint8(word >> 16))
    high = max(r, g, b)
    chroma = high - min(r, g, b)
    from_red = g - b + (f32(6) * chroma if g < b else f32(0))
    from_others = b - r + f32(2) * chroma if high == g else r - g + f32(4) * chroma
    return high, chroma, from_red if high == r else from_others


@kernel
def _color_bins(packed: np.ndarray, hues: int, saturations: int, values: int) -> np.ndarray:
    # Every product is an integer below 2**24, so float32 division truncates as integer division does,
    # and unlike that it vectorises.
    f32 = np.float32
    pixels = packed.ravel()
    bins = np.empty(pixels.size, np.uint16)
    for index in range(pixels.size):
        high, chroma, turn = hexcone(pixels[index])
        hue = np.floor(f32(hues) * turn / max(f32(6) * chroma, f32(1)))
        saturation = min(np.floor(f32(saturations) * chroma / max(high, f32(1))), f32(saturations - 1))
        value = np.floor(f32(values) * high * f32(1 / 256))
        bins[index] = np.int32((hue * f32(saturations) + saturation) * f32(values) + value)
    return bins.reshape(packed.shape)


@kernel
def _count(bins: np.ndarray, size: int) -> np.ndarray:
    # Neighbours often share a bin; four tables keep their increments from waiting on each other.
    flat = bins.ravel()
    counts = np.zeros((4, size), np.int32)
    quarter = flat.size // 4
    for index in range(quarter):
        for table in range(4):
            counts[table, flat[np.uint64(4 * index + table)]] += 1
    for index in range(4 * quarter, flat.size):
        counts[0, flat[index]] += 1
    for color in range(size):
        counts[0, color] += counts[1, color] + counts[2, color] + counts[3, color]
    return counts[0]


@kernel
def _moments(bins: np.ndarray, size: int) -> np.ndarray:
    sums = np.zeros((size, 2), np.int64)
    for y in range(bins.shape[0]):
        count_and_square, shifted_y = (1 << _COUNT_SHIFT) + y * y, y << _Y_SHIFT
        for x in range(bins.shape[1]):
            color = bins[y, x]
            sums[color, 0] += count_and_square + x * x
            sums[color, 1] += shifted_y + x
    moments = np.empty((4, size), np.int64)
    for color in range(size):
        moments[0, color], moments[3, color] = divmod(sums[color, 0], 1 << _COUNT_SHIFT)
        moments[2, color], moments[1, color] = divmod(sums[color, 1], 1 << _Y_SHIFT)
    return moments


@kernel
def _variances(area: np.ndarray, sum_x: np.ndarray, sum_y: np.ndarray, sum_squares: np.ndarray) -> np.ndarray:
    variances = np.zeros(len(area))
    for color in range(len(area)):
        scaled = area[color] * sum_squares[color] - sum_x[color] ** 2 - sum_y[color] ** 2
        variances[color] = scaled / max(area[color], 1) ** 2
    return variances
