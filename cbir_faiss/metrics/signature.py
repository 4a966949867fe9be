"""The signature quadratic form distance (Beecks, Uysal and Seidl, 2010), between lists of weighted colours.

A row holds 16 shares, then 16 of each of three colour coordinates. With S(a, b) = Σ aᵢ·bⱼ·k(‖xᵢ − yⱼ‖) and
k(r) = (1 + r²/σ²)⁻², the distance is √(S(a, a) + S(b, b) − 2·S(a, b)). It has no bins, and so no bin edges.
"""

import functools

import numpy as np

from cbir_faiss.errors import InvalidInputError
from cbir_faiss.kernels import kernel, read_only
from cbir_faiss.metrics.base import Metric
from cbir_faiss.metrics.prefetch import fetch_row

COLORS = 16
_SHARPNESS = np.float32(1 / 0.25**2)
_LANDMARK_STEP = 0.16


@kernel
def _similarity(repeated: np.ndarray, tiled: np.ndarray) -> np.float32:
    total = np.float32(0)
    for pair in range(repeated.shape[1]):
        x, y, z = (
            repeated[1, pair] - tiled[1, pair],
            repeated[2, pair] - tiled[2, pair],
            repeated[3, pair] - tiled[3, pair],
        )
        falloff = np.float32(1) + _SHARPNESS * (x * x + y * y + z * z)
        total += repeated[0, pair] * tiled[0, pair] / (falloff * falloff)
    return total


@kernel
def _spread_out(row: np.ndarray, repeated: np.ndarray, tiled: np.ndarray) -> None:
    """Lay a row out along all 256 pairs of colours, as their first and as their second, so that sums vectorise."""
    for part in range(4):
        for first in range(COLORS):
            for second in range(COLORS):
                repeated[part, COLORS * first + second] = row[COLORS * part + first]
        for first in range(COLORS):
            for second in range(COLORS):
                tiled[part, COLORS * first + second] = row[COLORS * part + second]


@kernel
def _quadratic_form(queries: np.ndarray, matrix: np.ndarray, rows: np.ndarray) -> np.ndarray:
    distances = np.empty((len(queries), len(rows)), np.float32)
    asked, own = np.empty((len(queries), 4, COLORS**2), np.float32), np.empty(len(queries), np.float32)
    repeated, tiled = np.empty((4, COLORS**2), np.float32), np.empty((4, COLORS**2), np.float32)
    for query in range(len(queries)):
        _spread_out(queries[query], asked[query], tiled)
        own[query] = _similarity(asked[query], tiled)
    for position in range(len(rows)):
        _spread_out(matrix[fetch_row(matrix, rows, position)], repeated, tiled)
        theirs = _similarity(repeated, tiled)
        for query in range(len(queries)):
            squared = own[query] + theirs - np.float32(2) * _similarity(asked[query], tiled)
            distances[query, position] = np.sqrt(squared) if squared > 1e-6 else 0
    return distances


@kernel
def _responses(matrix: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
    responses = np.zeros((len(matrix), landmarks.shape[1]), np.float32)
    for row in range(len(matrix)):
        for color in range(COLORS):
            share, x, y, z = (
                matrix[row, color],
                matrix[row, COLORS + color],
                matrix[row, 2 * COLORS + color],
                matrix[row, 3 * COLORS + color],
            )
            for mark in range(landmarks.shape[1]):
                squared = (landmarks[0, mark] - x) ** 2 + (landmarks[1, mark] - y) ** 2 + (landmarks[2, mark] - z) ** 2
                responses[row, mark] += share / (np.float32(1) + _SHARPNESS * squared) ** 2
    return responses


@functools.cache
def _landmarks() -> tuple[np.ndarray, np.ndarray]:
    """A lattice over the colours of sRGB, and the inverse root of its kernel matrix."""
    grid = np.mgrid[0:7, -3:4, -3:4].reshape(3, -1) * _LANDMARK_STEP
    points = grid[:, np.hypot(grid[1], grid[2]) < 0.2 + 0.7 * np.minimum(grid[0], 1.2 - grid[0])]
    values, vectors = np.linalg.eigh((1 + _SHARPNESS * ((points[:, :, None] - points[:, None]) ** 2).sum(axis=0)) ** -2)
    return np.ascontiguousarray(points, np.float32), (vectors / np.sqrt(values) @ vectors.T).astype(np.float32)


class Signature(Metric):
    """Embedded by Nyström's method: the kernel's response at fixed colours, whitened."""

    name = "signature"
    allows_negative = True
    measure = staticmethod(_quadratic_form)

    def map_rows(self, matrix: np.ndarray) -> np.ndarray:
        landmarks, whitening = _landmarks()
        return _responses(read_only(matrix), landmarks) @ whitening

    def check_dim(self, dim: int) -> None:
        if dim != 4 * COLORS:
            raise InvalidInputError(
                f"The signature metric cannot take {dim} values. Give {COLORS} shares and their colours."
            )
