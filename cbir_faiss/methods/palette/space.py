"""The colour space of palettes: OKLab (Ottosson, 2020), adjusted in two ways.

A little flare is added before the cube root, as any screen and room add it; without it, near-blacks that look
alike lie far apart. And chroma counts double: a grey is less like a teal than a darker teal is.
"""

import numpy as np

from cbir_faiss.text import hex_color

_LMS = np.array(
    [
        [0.4122214708, 0.5363325363, 0.0514459929],
        [0.2119034982, 0.6806995451, 0.1073969566],
        [0.0883024619, 0.2817188376, 0.6299787005],
    ]
)
_LAB = np.array(
    [
        [0.2104542553, 0.7936177850, -0.0040720468],
        [1.9779984951, -2.4285922050, 0.4505937099],
        [0.0259040371, 0.7827717662, -0.8086757660],
    ]
)
_FLARE = 0.02
_BLACK = np.cbrt(_FLARE)
_AXES = _LAB.T * [1, 2, 2] / (np.cbrt(1 + _FLARE) - _BLACK)
_LEVELS = np.arange(256) / 255
_LINEAR = np.where(_LEVELS <= 0.04045, _LEVELS / 12.92, ((_LEVELS + 0.055) / 1.055) ** 2.4)


def from_srgb(colors: np.ndarray) -> np.ndarray:
    """(n, 3) `uint8` → (n, 3) `float32`. Black is at 0 and white at (1, 0, 0)."""
    return ((np.cbrt(_LINEAR[colors] @ _LMS.T + _FLARE) - _BLACK) @ _AXES).astype(np.float32)


def to_srgb(points: np.ndarray) -> np.ndarray:
    linear = ((points @ np.linalg.inv(_AXES) + _BLACK) ** 3 - _FLARE) @ np.linalg.inv(_LMS.T)
    return np.rint(np.interp(linear, _LINEAR, np.arange(256))).astype(np.uint8)


def hex_colors(points: np.ndarray) -> list[str]:
    return [hex_color(rgb) for rgb in to_srgb(points)]
