"""Short descriptions of sketches, which mirrors and quarter turns do not change."""

import functools

import numpy as np

from cbir_faiss.kernels import kernel, read_only
from cbir_faiss.matching.sketches import SIDE

_FREQUENCIES = 10
_RINGS, _LEVELS = 3, 6
_TONE_UNIT = 40


@functools.cache
def _waves() -> np.ndarray:
    """Cosines under a window, so that what a crop takes from the rim counts little."""
    places = (np.arange(SIDE) + 0.5) / SIDE
    return (np.cos(np.pi * np.arange(_FREQUENCIES)[:, None] * places) * np.sin(np.pi * places) ** 0.5).astype(
        np.float32
    )


_ORDERS = np.add.outer(np.arange(_FREQUENCIES), np.arange(_FREQUENCIES))
_ROWS, _COLUMNS = np.nonzero(np.triu(_ORDERS <= _FREQUENCIES))
_EVEN = (_ROWS % 2 == 0) & (_COLUMNS % 2 == 0)
WHOLE_LENGTH = 2 * len(_ROWS) + int(_EVEN.sum()) + 6


def shapes(sketches: np.ndarray) -> np.ndarray:
    """Low frequencies of lightness. Mirrors change only their signs, and a transposition swaps them in pairs."""
    light = sketches[:, 0].astype(np.float32)
    light -= light.mean(axis=(1, 2), keepdims=True)
    spectrum = _waves() @ light @ _waves().T
    sizes = np.sqrt(np.abs(spectrum) * np.sqrt(_ORDERS + 1, dtype=np.float32))
    one, other = sizes[:, _ROWS, _COLUMNS], sizes[:, _COLUMNS, _ROWS]
    signed = (spectrum + spectrum.transpose(0, 2, 1))[:, _ROWS[_EVEN], _COLUMNS[_EVEN]]  # even orders keep their signs
    parts = np.hstack([np.maximum(one, other), np.minimum(one, other), np.sign(signed) * np.sqrt(np.abs(signed))])
    return np.ascontiguousarray(parts / (np.linalg.norm(parts, axis=1, keepdims=True) + 1), np.float32)


def whole(sketch: np.ndarray) -> np.ndarray:
    """Shapes, then each channel's mean and spread, which are all that tells plain skies apart."""
    channels = sketch.reshape(3, -1).astype(np.float32)
    return np.hstack([shapes(sketch[None])[0], channels.mean(axis=1) / _TONE_UNIT, channels.std(axis=1) / _TONE_UNIT])


def colors(sketches: np.ndarray) -> np.ndarray:
    return _ring_colors(read_only(np.ascontiguousarray(sketches)))


@kernel
def _ring_colors(sketches: np.ndarray) -> np.ndarray:
    """Per ring and per band of relative lightness: its area, tint and contrast."""
    f32 = np.float32
    features = np.zeros((len(sketches), _RINGS, _LEVELS, 4), f32)
    for number in range(len(sketches)):
        light, cells = sketches[number, 0].astype(f32), features[number]
        mean, spread = light.mean(), light.std() + f32(2)
        for y in range(1, SIDE - 1):
            for x in range(1, SIDE - 1):
                radius = np.hypot(f32(x + 0.5 - SIDE / 2), f32(y + 0.5 - SIDE / 2)) * f32(2 * _RINGS / SIDE)
                level = min(
                    max((light[y, x] - mean) / spread * f32(1.4) + f32(_LEVELS / 2 - 0.5), f32(0)), f32(_LEVELS - 1.001)
                )
                edge = np.hypot(light[y, x + 1] - light[y, x - 1], light[y + 1, x] - light[y - 1, x]) / spread
                tint = f32(12) / (light[y, x] + f32(50))
                blue, red = (
                    (f32(sketches[number, 1, y, x]) - 128) * tint,
                    (f32(sketches[number, 2, y, x]) - 128) * tint,
                )
                for ring in range(_RINGS):
                    for band in range(int(level), int(level) + 2):
                        weight = (
                            max(f32(1) - abs(radius - ring - f32(0.2)), f32(0))
                            * (f32(1) - abs(level - band))
                            / (ring + 1)
                        )
                        cells[ring, band, 0] += weight
                        cells[ring, band, 1] += weight * blue
                        cells[ring, band, 2] += weight * red
                        cells[ring, band, 3] += weight * edge
        for ring in range(_RINGS):
            for band in range(_LEVELS):
                root = np.sqrt(cells[ring, band, 0] + f32(1))
                for part in range(4):
                    cells[ring, band, part] /= root
    return features.reshape(len(sketches), _RINGS * _LEVELS * 4)
