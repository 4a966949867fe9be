"""The spatial-chromatic distance (Lim and Lu, eq. 6): 1 / (0.1 + Σ min(h, h′) · min(s, s′) / max(s, s′)).

A descriptor is a histogram h followed by one spread s per bin. The ratio is 1 where both spreads are 0.
"""

import numpy as np

from cbir_faiss.errors import InvalidInputError
from cbir_faiss.kernels import kernel
from cbir_faiss.metrics.base import Metric
from cbir_faiss.metrics.prefetch import fetch_row

_TINY = np.float32(1e-30)


@kernel
def _spatial(query: np.ndarray, matrix: np.ndarray, rows: np.ndarray) -> np.ndarray:
    bins = np.uint64(len(query) // 2)
    distances = np.empty(len(rows), np.float32)
    for position in range(len(rows)):
        row = fetch_row(matrix, rows, position)
        similarity = np.float32(0)
        for color in range(bins):
            ours, theirs = max(query[bins + color], _TINY), max(matrix[row, bins + color], _TINY)
            similarity += min(query[color], matrix[row, color]) * (min(ours, theirs) / max(ours, theirs))
        distances[position] = 1 / (0.1 + similarity)
    return distances


class Spatial(Metric):
    name = "spatial"
    measure = staticmethod(_spatial)

    def map_rows(self, matrix: np.ndarray) -> np.ndarray:
        shares, spreads = np.hsplit(matrix, 2)
        root, angle = np.sqrt(shares), 1.75 * np.log(np.maximum(spreads, 1e-3))
        return np.hstack([0.6 * root, 0.8 * root * np.cos(angle), 0.8 * root * np.sin(angle)])

    def check_dim(self, dim: int) -> None:
        if dim % 2:
            raise InvalidInputError(
                f"The spatial metric cannot take {dim} values. Give a histogram followed by one spread per bin."
            )
