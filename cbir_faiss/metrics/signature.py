"""The signature quadratic form distance (Beecks, Uysal and Seidl, 2010), between lists of weighted colours.

A row holds 16 shares, then 16 of each of three colour coordinates. With S(a, b) = Σ aᵢ·bⱼ·k(‖xᵢ − yⱼ‖) and
k(r) = (1 + r²/σ²)⁻², the distance is √(S(a, a) + S(b, b) − 2·S(a, b)). It has no bins, and so no bin edges.
"""

import functools

import numpy as np
from numba.extending import register_jitable

from cbir_faiss.errors import InvalidInputError
from cbir_faiss.kernels import kernel, read_only
from cbir_faiss.metrics.base import Metric
from cbir_faiss.metrics.prefetch import fetch_row

COLORS = 16
_SHARPNESS = np.float32(1 / 0.25**2)
_LANDMARK_STEP = 0.16


@kernel
def _similarity(ours: np.ndarray, theirs: np.ndarray, sums: np.ndarray) -> np.float32:
    """`sums` is room for one value per colour. Its length is no constant, or LLVM unrolls what it should vectorise."""
    size = np.uint64(len(sums))
    for other in range(size):
        sums[other] = 0
    for one in range(0, COLORS, 2):
        for other in range(size):
            x, y, z = theirs[size + other], theirs[2 * size + other], theirs[3 * size + other]
            first = _falloff(ours[COLORS + one] - x, ours[2 * COLORS + one] - y, ours[3 * COLORS + one] - z)
            second = _falloff(
                ours[COLORS + one + 1] - x, ours[2 * COLORS + one + 1] - y, ours[3 * COLORS + one + 1] - z
            )
            sums[other] += (ours[one] * second + ours[one + 1] * first) / (first * second)
    total = np.float32(0)
    for other in range(size):
        total += sums[other] * theirs[other]
    return total


@register_jitable(inline="always")
def _falloff(x: np.float32, y: np.float32, z: np.float32) -> np.float32:
    root = np.float32(1) + min(_SHARPNESS * (x * x + y * y + z * z), np.float32(1e9))  # products must not overflow
    return root * root


@kernel
def _quadratic_form(queries: np.ndarray, matrix: np.ndarray, rows: np.ndarray) -> np.ndarray:
    distances = np.empty((len(queries), len(rows)), np.float32)
    own, sums = np.empty(len(queries), np.float32), np.empty(matrix.shape[1] // 4, np.float32)
    for query in range(len(queries)):
        own[query] = _similarity(queries[query], queries[query], sums)
    for position in range(len(rows)):
        row = matrix[fetch_row(matrix, rows, position)]
        theirs = _similarity(row, row, sums)
        for query in range(len(queries)):
            squared = own[query] + theirs - np.float32(2) * _similarity(queries[query], row, sums)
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
