"""Cosine distance: 1 − a·b / (‖a‖·‖b‖)."""

import numpy as np

from cbir_faiss.errors import InvalidInputError
from cbir_faiss.kernels import brief_kernel, kernel
from cbir_faiss.metrics.base import Metric
from cbir_faiss.metrics.prefetch import fetch_row

_ROUNDING = 1e-6


@kernel
def _squared_length(matrix: np.ndarray, row: int) -> np.float32:
    squared = np.float32(0)
    for column in range(matrix.shape[1]):
        squared += matrix[row, column] * matrix[row, column]
    return squared


@kernel
def _at_unit_length(matrix: np.ndarray) -> np.ndarray:
    scaled = np.empty(matrix.shape, np.float32)
    for row in range(len(matrix)):
        length = np.sqrt(_squared_length(matrix, row))
        for column in range(matrix.shape[1]):
            scaled[row, column] = matrix[row, column] / length
    return scaled


@brief_kernel
def _first_without_length(matrix: np.ndarray) -> int:
    for row in range(len(matrix)):
        if _squared_length(matrix, row) < 1e-30:
            return row
    return -1


@kernel
def _cosine(queries: np.ndarray, matrix: np.ndarray, rows: np.ndarray) -> np.ndarray:
    distances, lengths = np.empty((len(queries), len(rows)), np.float32), np.empty(len(queries), np.float32)
    for query in range(len(queries)):
        lengths[query] = np.sqrt(_squared_length(queries, query))
    for position in range(len(rows)):
        row = fetch_row(matrix, rows, position)
        squared = _squared_length(matrix, row)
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
        return _at_unit_length(matrix)

    def check_rows(self, matrix: np.ndarray) -> None:
        if (row := _first_without_length(matrix)) >= 0:
            raise InvalidInputError(f"Row {row} is all zeros, so it has no direction. Leave it out.")
