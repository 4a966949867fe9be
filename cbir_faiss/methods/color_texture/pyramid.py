"""The picture at one standard size, as opponent-colour planes at three scales."""

import numpy as np
from PIL import Image

from cbir_faiss.images.geometry import working_size
from cbir_faiss.kernels import inner_kernel, kernel
from cbir_faiss.methods.context import ImageContext, shared

SIDE = 128
"""Texture is measured at this size, so that a photo and its small copy have the same."""
SCALES = 3


@shared
def reduced(context: ImageContext) -> np.ndarray:
    """Packed pixels with at most `SIDE` a side."""
    size = working_size(*context.image.size, SIDE)
    if size == context.image.size:
        return context.packed
    factor = context.image.width // size[0]
    exact = (size[0] * factor, size[1] * factor) == context.image.size  # the same average, four times as fast
    return ImageContext(
        context.image.reduce(factor) if exact else context.image.resize(size, Image.Resampling.BOX)
    ).packed


@kernel
def center_weights(length: int) -> np.ndarray:
    """1 in the middle, falling to about a quarter at the ends."""
    weights = np.empty(length, np.float32)
    for index in range(length):
        weights[index] = np.exp(-5.5 * ((index + 0.5) / length - 0.5) ** 2)
    return weights


@inner_kernel
def opponents(packed: np.ndarray) -> np.ndarray:
    """(3, H, W) planes: lightness from 0 to 1, red–green and yellow–blue."""
    f32 = np.float32
    height, width = packed.shape
    planes = np.empty((3, height, width), f32)
    for y in range(height):
        for x in range(width):
            word = np.int32(packed[y, x])
            r, g, b = f32(np.uint8(word)), f32(np.uint8(word >> 8)), f32(np.uint8(word >> 16))
            planes[0, y, x] = (f32(2) * r + f32(5) * g + b) * f32(1 / 2048)
            planes[1, y, x] = (r - g) * f32(1 / 256)
            planes[2, y, x] = (r + g - f32(2) * b) * f32(1 / 512)
    return planes


@inner_kernel
def halved(planes: np.ndarray) -> np.ndarray:
    _, height, width = planes.shape
    half = np.empty((3, max(1, height // 2), max(1, width // 2)), np.float32)
    down, across = min(1, height - 1), np.uint64(min(1, width - 1))
    for channel in range(3):
        for y in range(half.shape[1]):
            upper, lower = planes[channel, 2 * y], planes[channel, 2 * y + down]
            for x in range(half.shape[2]):
                left = np.uint64(2 * x)
                half[channel, y, x] = (
                    upper[left] + upper[left + across] + lower[left] + lower[left + across]
                ) * np.float32(0.25)
    return half
