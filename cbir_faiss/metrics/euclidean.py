"""Euclidean distance: √Σ (a − b)², not FAISS's squared form."""

import numpy as np

from cbir_faiss.kernels import kernel
from cbir_faiss.metrics.base import Metric
from cbir_faiss.metrics.prefetch import fetch_row


@kernel
def _euclidean(query: np.ndarray, matrix: np.ndarray, rows: np.ndarray) -> np.ndarray:
    distances = np.empty(len(rows), np.float32)
    for position in range(len(rows)):
        row = fetch_row(matrix, rows, position)
        total = np.float32(0)
        for column in range(len(query)):
            difference = query[column] - matrix[row, column]
            total += difference * difference
        distances[position] = np.sqrt(total)
    return distances


class Euclidean(Metric):
    """Its own embedding."""

    name = "euclidean"
    allows_negative = True
    measure = staticmethod(_euclidean)

    def map_rows(self, matrix: np.ndarray) -> np.ndarray:
        return matrix.copy()
