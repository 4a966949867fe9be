"""Chi-square: ½ Σ (a − b)² / (a + b), with 0/0 = 0."""

import math

import numpy as np

from cbir_faiss.kernels import kernel
from cbir_faiss.metrics.base import Metric
from cbir_faiss.metrics.prefetch import fetch_row

_TINY = np.float32(1e-30)


@kernel
def _chi_square(queries: np.ndarray, matrix: np.ndarray, rows: np.ndarray) -> np.ndarray:
    distances = np.empty((len(queries), len(rows)), np.float32)
    for position in range(len(rows)):
        row = fetch_row(matrix, rows, position)
        for query in range(len(queries)):
            total = np.float32(0)
            for column in range(queries.shape[1]):
                a, b = queries[query, column], matrix[row, column]
                total += (a - b) * (a - b) / max(a + b, _TINY)
            distances[query, position] = total / 2
    return distances


class ChiSquare(Metric):
    """Embedded by the square root: with H = ‖√a − √b‖², the distance lies between H/2 and H."""

    name = "chi-square"
    bounds_gaps = True
    measure = staticmethod(_chi_square)

    def squared_gaps(self, distance: float) -> tuple[float, float]:
        return distance, 2 * distance

    def least_gap(self, distance: float, squared_lengths: float) -> float:
        """By Cauchy–Schwarz, the distance is at most H − H² / 2S, where S is the sum of both rows."""
        return 2 * distance / (1 + math.sqrt(max(1 - 2 * distance / max(squared_lengths, 1e-30), 0)))

    def map_rows(self, matrix: np.ndarray) -> np.ndarray:
        return np.sqrt(matrix)
