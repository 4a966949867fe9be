"""Euclidean distance: √Σ (a − b)², not FAISS's squared form."""

import numpy as np

from cbir_faiss.kernels import kernel
from cbir_faiss.metrics.base import Metric
from cbir_faiss.metrics.prefetch import fetch_row


@kernel
def _euclidean(queries: np.ndarray, matrix: np.ndarray, rows: np.ndarray) -> np.ndarray:
    distances = np.empty((len(queries), len(rows)), np.float32)
    for position in range(len(rows)):
        row = fetch_row(matrix, rows, position)
        for query in range(len(queries)):
            total = np.float32(0)
            for column in range(queries.shape[1]):
                difference = queries[query, column] - matrix[row, column]
                total += difference * difference
            distances[query, position] = np.sqrt(total)
    return distances


class Euclidean(Metric):
    """Its own embedding."""

    name = "euclidean"
    allows_negative = True
    bounds_gaps = True
    measure = staticmethod(_euclidean)

    def squared_gaps(self, distance: float) -> tuple[float, float]:
        return distance * distance, distance * distance

    def map_rows(self, matrix: np.ndarray) -> np.ndarray:
        return matrix.copy()
