"""Cosine distance: 1 − a·b / (‖a‖·‖b‖)."""

import numpy as np

from cbir_faiss.errors import InvalidInputError
from cbir_faiss.kernels import kernel
from cbir_faiss.metrics.base import Metric
from cbir_faiss.metrics.prefetch import fetch_row

_ROUNDING = 1e-6


@kernel
def _cosine(queries: np.ndarray, matrix: np.ndarray, rows: np.ndarray) -> np.ndarray:
    distances = np.empty((len(queries), len(rows)), np.float32)
    lengths = np.sqrt((queries * queries).sum(axis=1))
    for position in range(len(rows)):
        row = fetch_row(matrix, rows, position)
        squared = np.float32(0)
        for column in range(queries.shape[1]):
            squared += matrix[row, column] * matrix[row, column]
        for query in range(len(queries)):
            product = np.float32(0)
            for column in range(queries.shape[1]):
                product += queries[query, column] * matrix[row, column]
            distance = 1 - product / (lengths[query] * np.sqrt(squared))
            distances[query, position] = distance if distance > _ROUNDING else 0
    return distances


class Cosine(Metric):
    """Embedded at unit length, where squared L2 distance is exactly twice this one."""

    name = "cosine"
    allows_negative = True
    bounds_gaps = True
    measure = staticmethod(_cosine)

    def squared_gaps(self, distance: float) -> tuple[float, float]:
        return 2 * distance, 2 * distance

    def map_rows(self, matrix: np.ndarray) -> np.ndarray:
        return matrix / np.linalg.norm(matrix, axis=1, keepdims=True)

    def check_rows(self, matrix: np.ndarray) -> None:
        squared = np.einsum("ij,ij->i", matrix, matrix)
        if squared.min() < 1e-30:
            raise InvalidInputError(f"Row {squared.argmin()} is all zeros, so it has no direction. Leave it out.")
