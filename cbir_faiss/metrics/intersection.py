"""Histogram intersection (Swain and Ballard): max(0, 1 − Σ min(a, b)), for rows that sum to 1."""

import numpy as np

from cbir_faiss.errors import InvalidInputError
from cbir_faiss.kernels import kernel
from cbir_faiss.metrics.base import Metric
from cbir_faiss.metrics.prefetch import fetch_row

# Rounding leaves a histogram about this far from itself; one pixel of a working image weighs 7e-6.
_ROUNDING = 1e-6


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


class Intersection(Metric):
    """Embedded by the square root: with H = ‖√a − √b‖², the distance lies between H/2 and √H."""

    name = "intersection"
    measure = staticmethod(_intersection)

    def map_rows(self, matrix: np.ndarray) -> np.ndarray:
        return np.sqrt(matrix)

    def check_rows(self, matrix: np.ndarray) -> None:
        # Raw counts would put every pair at distance 0.
        errors = np.abs(matrix.sum(axis=1) - 1)
        if errors.max() > 0.01:
            row = errors.argmax()
            raise InvalidInputError(
                f"Row {row} sums to {matrix[row].sum():g}, but the intersection metric needs rows that sum to 1. "
                "Divide each row by its sum."
            )
