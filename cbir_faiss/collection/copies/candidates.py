"""Pairs that may be copies, from fingerprints that mirrors, quarter turns and brightness barely change."""

import functools

import numpy as np

from cbir_faiss.collection.copies.sketches import SIDE
from cbir_faiss.index import MetricIndex
from cbir_faiss.kernels import kernel, read_only
from cbir_faiss.metrics import Euclidean

_FREQUENCIES = 10
_RINGS, _LEVELS = 3, 6
_NEIGHBORS = 6
_BLOCK = 4096


def pairs(sketches: np.ndarray, drawn: np.ndarray) -> np.ndarray:
    """(n, 2) distinct pairs of the `drawn` row numbers, the smaller first, sorted."""
    found = []
    # Shapes find copies among grey or like-coloured pictures; colours still find them after a crop shifts the shapes.
    for fingerprint in (_shapes, _colors):
        rows = np.concatenate(
            [fingerprint(sketches[drawn[start : start + _BLOCK]]) for start in range(0, len(drawn), _BLOCK)]
        )
        index = MetricIndex.over(Euclidean(), rows, recall=0.9)  # a copy is far nearer than a typical neighbour
        nearest = index.search(rows, _NEIGHBORS + 1)[1]
        found.append(np.column_stack([np.arange(len(rows)).repeat(nearest.shape[1]), nearest.ravel()]))
    first, second = np.sort(np.concatenate(found), axis=1).T
    keys = np.unique((first * len(sketches) + second)[(first >= 0) & (first != second)])
    return drawn[np.column_stack(np.divmod(keys, len(sketches)))]


@functools.cache
def _waves() -> np.ndarray:
    """Cosines under a window, so that what a crop takes from the rim counts little."""
    places = (np.arange(SIDE) + 0.5) / SIDE
    return (np.cos(np.pi * np.arange(_FREQUENCIES)[:, None] * places) * np.sin(np.pi * places) ** 0.5).astype(
        np.float32
    )


def _shapes(sketches: np.ndarray) -> np.ndarray:
    """Low frequencies of lightness. Mirrors change only their signs, and a transposition swaps them in pairs."""
    light = sketches[:, 0].astype(np.float32)
    light -= light.mean(axis=(1, 2), keepdims=True)
    spectrum = _waves() @ light @ _waves().T
    orders = np.add.outer(np.arange(_FREQUENCIES), np.arange(_FREQUENCIES))
    sizes = np.sqrt(np.abs(spectrum) * np.sqrt(orders + 1, dtype=np.float32))
    rows, columns = np.nonzero(np.triu(orders <= _FREQUENCIES))
    one, other = sizes[:, rows, columns], sizes[:, columns, rows]
    even = (rows % 2 == 0) & (columns % 2 == 0)  # these keep their signs too
    signed = (spectrum + spectrum.transpose(0, 2, 1))[:, rows[even], columns[even]]
    parts = np.hstack([np.maximum(one, other), np.minimum(one, other), np.sign(signed) * np.sqrt(np.abs(signed))])
    return np.ascontiguousarray(parts / (np.linalg.norm(parts, axis=1, keepdims=True) + 1), np.float32)


def _colors(sketches: np.ndarray) -> np.ndarray:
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
