"""Softly assigned colour histograms of the picture's centre and of its surround."""

from typing import Any

import numpy as np

from cbir_faiss.kernels import inner_kernel, kernel
from cbir_faiss.methods.color_bins import hexcone
from cbir_faiss.methods.color_texture.pyramid import center_weights

HUES, SATURATIONS, VALUES = 18, 3, 3
GREYS = 8
BINS = HUES * SATURATIONS * VALUES + GREYS


@inner_kernel
def soft_histograms(packed: np.ndarray) -> np.ndarray:
    """(2, BINS). A pixel is shared between the eight HSV cells around it; those without saturation are greys."""
    f32, u64 = np.float32, np.uint64
    height, width = packed.shape
    down, across = center_weights(height), center_weights(width)
    cells = np.zeros((HUES + 1, SATURATIONS + 1, VALUES, 2), f32)
    greys = np.zeros((GREYS, 2), f32)
    hues, saturations, values = np.empty(width, f32), np.empty(width, f32), np.empty(width, f32)
    for y in range(height):
        _to_hsv(packed[y], hues, saturations, values)
        for x in range(width):
            inner = (down[y] * across[x]) ** 2
            outer = f32(1) - inner
            value = _value_cell(values[x])
            h, s, v = u64(np.int32(hues[x])), u64(np.int32(saturations[x])), u64(np.int32(value))
            to_hue, to_saturation, to_value = hues[x] - f32(h), saturations[x] - f32(s), value - f32(v)
            for a in range(2):
                for b in range(2):
                    for c in range(2):
                        share = (
                            (to_hue if a else f32(1) - to_hue)
                            * (to_saturation if b else f32(1) - to_saturation)
                            * (to_value if c else f32(1) - to_value)
                        )
                        cells[h + u64(a), s + u64(b), v + u64(c), 0] += share * inner
                        cells[h + u64(a), s + u64(b), v + u64(c), 1] += share * outer
            if s == 0:
                level = values[x] * f32(GREYS - 1.0001)
                grey = u64(np.int32(level))
                to_grey, share = level - f32(grey), f32(1) - to_saturation
                greys[grey, 0] += share * (f32(1) - to_grey) * inner
                greys[grey, 1] += share * (f32(1) - to_grey) * outer
                greys[grey + u64(1), 0] += share * to_grey * inner
                greys[grey + u64(1), 1] += share * to_grey * outer

    histograms = np.empty((2, BINS), f32)
    for region in range(2):
        place = 0
        for hue in range(HUES):
            for saturation in range(1, SATURATIONS + 1):
                for shade in range(VALUES):
                    wrapped = cells[HUES, saturation, shade, region] if hue == 0 else f32(0)
                    histograms[region, place] = cells[hue, saturation, shade, region] + wrapped
                    place += 1
        for shade in range(GREYS):
            histograms[region, place + shade] = greys[shade, region]
    return histograms


def nearest_bins(packed: np.ndarray) -> np.ndarray:
    """The bin that gets most of each pixel."""
    hues, saturations, values = np.empty((3, packed.size), np.float32)
    _to_hsv(packed.ravel(), hues, saturations, values)
    shades = _value_cell(values)
    hue, saturation, shade, grey = np.rint([hues, saturations, shades, values * (GREYS - 1)]).astype(int)
    colored = (hue % HUES * SATURATIONS + saturation - 1) * VALUES + shade
    return np.where(saturation > 0, colored, BINS - GREYS + grey).reshape(packed.shape)


@kernel
def _value_cell(value: Any) -> Any:
    return np.minimum(
        np.maximum(value * np.float32(VALUES + 0.5) - np.float32(1), np.float32(0)), np.float32(VALUES - 1.0001)
    )


@kernel
def _to_hsv(row: np.ndarray, hues: np.ndarray, saturations: np.ndarray, values: np.ndarray) -> None:
    """Hue and saturation in cells, and value from 0 to 1. Dark pixels count as less saturated: theirs is noise."""
    f32 = np.float32
    for x in range(len(row)):
        high, chroma, turn = hexcone(row[x])
        hues[x] = min(f32(HUES / 6) * turn / max(chroma, f32(1)), f32(HUES - 0.001))
        saturations[x] = min(f32(1.35 * SATURATIONS) * chroma / (high + f32(24)), f32(SATURATIONS - 0.001))
        values[x] = high * f32(1 / 255)
