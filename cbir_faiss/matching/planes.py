"""Grey planes: blurring them, and sampling them between their pixels."""

import functools
import math

import numpy as np
from numba.extending import register_jitable
from PIL import Image

from cbir_faiss.kernels import kernel


def plane_of(image: Image.Image) -> np.ndarray:
    return np.asarray(image if image.mode == "L" else image.convert("L"), np.float32)


@functools.cache
def _taps(sigma: float) -> np.ndarray:
    """One side of a Gaussian, from its centre."""
    taps = np.exp(-0.5 * (np.arange(math.ceil(2.6 * sigma) + 1) / sigma) ** 2)
    return (taps / (2 * taps.sum() - taps[0])).astype(np.float32)


def blurred(plane: np.ndarray, sigma: float) -> np.ndarray:
    return _convolved(plane, _taps(sigma))


@kernel
def _convolved(plane: np.ndarray, taps: np.ndarray) -> np.ndarray:
    (height, width), reach = plane.shape, len(taps) - 1
    result, padded = np.empty((height, width), np.float32), np.empty(width + 2 * reach, np.float32)
    line = padded[reach : reach + width]
    for y in range(height):
        row, out = plane[y], result[y]
        for x in range(width):
            line[x] = taps[0] * row[x]
        for step in range(1, reach + 1):
            tap, above, below = taps[step], plane[max(y - step, 0)], plane[min(y + step, height - 1)]
            for x in range(width):
                line[x] += tap * (above[x] + below[x])
        for x in range(reach):
            padded[x], padded[reach + width + x] = line[0], line[width - 1]
        for x in range(width):
            out[x] = taps[0] * line[x]
        for step in range(1, reach + 1):
            tap, left, right = taps[step], padded[reach - step :], padded[reach + step :]
            for x in range(width):
                out[x] += tap * (left[x] + right[x])
    return result


@register_jitable(inline="always")
def sample(plane: np.ndarray, x: np.float32, y: np.float32) -> np.float32:
    """Bilinear, where whole numbers are pixel centres. The rim goes on for ever. The plane is at least 2×2."""
    f32, u64 = np.float32, np.uint64
    x = min(max(x, f32(0)), f32(plane.shape[1] - 1.001))
    y = min(max(y, f32(0)), f32(plane.shape[0] - 1.001))
    left, top = u64(np.int32(x)), u64(np.int32(y))
    across, down, right, bottom = x - np.floor(x), y - np.floor(y), left + u64(1), top + u64(1)
    upper = plane[top, left] + across * (plane[top, right] - plane[top, left])
    lower = plane[bottom, left] + across * (plane[bottom, right] - plane[bottom, left])
    return upper + down * (lower - upper)
