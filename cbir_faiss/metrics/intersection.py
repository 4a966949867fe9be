"""Histogram intersection (Swain and Ballard): max(0, 1 − Σ min(a, b)), for rows that sum to 1."""

import numpy as np

from cbir_faiss.errors import InvalidInputError
from cbir_faiss.kernels import brief_kernel, kernel
from cbir_faiss.metrics.base import Metric
from cbir_faiss.metrics.prefetch import fetch_row

# Rounding leaves a histogram about this far from itself; one pixel of a working image weighs 7e-6.
_ROUNDING = 1e-6
_FREQUENCY, _WAVE_WEIGHT = 0.55, 0.8


@kernel
def _intersection(queries: np.ndarray, matrix: np.ndarray, rows: np.ndarray) -> np.ndarray:
    distances = np.empty((len(queries), len(rows)), np.float32)
    for position in range(len(rows)):
        row = fetch_row(matrix, rows, position)
        for query in range(len(queries)):
            shared = np.float32(0)
            for column in range(queries.shape[1]):
                shared += min(queries[query, column], matrix[row, column])
            distances[query, position] = 1 - shared if 1 - shared > _ROUNDING else 0
    return distances


@kernel
def _fourier_features(matrix: np.ndarray) -> np.ndarray:
    f32 = np.float32
    features = np.zeros((*matrix.shape, 3), f32)
    for row in range(len(matrix)):
        for color in range(matrix.shape[1]):
            share = matrix[row, color]
            if share > 0:
                angle, amplitude = f32(_FREQUENCY) * np.log(share), np.sqrt(f32(_WAVE_WEIGHT) * share)
                features[row, color, 0] = np.sqrt(f32(1 - _WAVE_WEIGHT) * share)
                features[row, color, 1] = amplitude * np.cos(angle)
                features[row, color, 2] = amplitude * np.sin(angle)
    return features.reshape(len(matrix), 3 * matrix.shape[1])


@brief_kernel
def _first_unnormalised(matrix: np.ndarray) -> int:
    for row in range(len(matrix)):
        total = np.float32(0)
        for color in range(matrix.shape[1]):
            total += matrix[row, color]
        if abs(total - 1) > 0.01:
            return row
    return -1


class Intersection(Metric):
    """Embedded by three Fourier features per bin.

    With u = ln a − ln b, min(a, b) = √(ab)·exp(−|u|/2). The features' dot product is
    √(ab)·(0.2 + 0.8·cos 0.55u), which needs about half the shortlist that the bare square root does.
    """

    name = "intersection"
    measure = staticmethod(_intersection)
    map_rows = staticmethod(_fourier_features)

    def check_rows(self, matrix: np.ndarray) -> None:
        # Raw counts would put every pair at distance 0.
        if (row := _first_unnormalised(matrix)) >= 0:
            raise InvalidInputError(
                f"Row {row} sums to {matrix[row].sum():g}, but the intersection metric needs rows that sum to 1. "
                "Divide each row by its sum."
            )
