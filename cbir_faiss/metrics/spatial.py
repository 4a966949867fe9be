"""The spatial-chromatic distance (Lim and Lu, eq. 6): 1 / (0.1 + Σ min(h, h′) · min(s, s′) / max(s, s′)).

A descriptor is a histogram h followed by one spread s per bin. The ratio is 1 where both spreads are 0.
"""

import numpy as np

from cbir_faiss.errors import InvalidInputError
from cbir_faiss.kernels import kernel
from cbir_faiss.metrics.base import Metric
from cbir_faiss.metrics.prefetch import fetch_row

_TINY = np.float32(1e-30)
_SHARE_FREQUENCY, _SPREAD_FREQUENCY, _WAVE_WEIGHT = 0.45, 0.9, 0.45
_LEAST_SPREAD = 1e-6  # a one-pixel bin has no spread, and so no logarithm


@kernel
def _spatial(queries: np.ndarray, matrix: np.ndarray, rows: np.ndarray) -> np.ndarray:
    bins = np.uint64(queries.shape[1] // 2)
    distances = np.empty((len(queries), len(rows)), np.float32)
    for position in range(len(rows)):
        row = fetch_row(matrix, rows, position)
        for query in range(len(queries)):
            similarity = np.float32(0)
            for color in range(bins):
                ours, theirs = max(queries[query, bins + color], _TINY), max(matrix[row, bins + color], _TINY)
                similarity += min(queries[query, color], matrix[row, color]) * (min(ours, theirs) / max(ours, theirs))
            distances[query, position] = 1 / (0.1 + similarity)
    return distances


@kernel
def _fourier_features(matrix: np.ndarray) -> np.ndarray:
    f32 = np.float32
    bins = matrix.shape[1] // 2
    features = np.zeros((len(matrix), bins, 5), f32)
    for row in range(len(matrix)):
        for color in range(bins):
            share = matrix[row, color]
            if share > 0:
                by_spread = f32(_SPREAD_FREQUENCY) * np.log(max(matrix[row, bins + color], f32(_LEAST_SPREAD)))
                by_share = f32(_SHARE_FREQUENCY) * np.log(share)
                amplitude = np.sqrt(f32(_WAVE_WEIGHT) * share)
                features[row, color, 0] = np.sqrt(f32(1 - 2 * _WAVE_WEIGHT) * share)
                features[row, color, 1] = amplitude * np.cos(by_spread + by_share)
                features[row, color, 2] = amplitude * np.sin(by_spread + by_share)
                features[row, color, 3] = amplitude * np.cos(by_spread - by_share)
                features[row, color, 4] = amplitude * np.sin(by_spread - by_share)
    return features.reshape(len(matrix), 5 * bins)


class Spatial(Metric):
    """Embedded by five Fourier features per bin.

    With u = ln h − ln h′ and v = ln s − ln s′, a bin's similarity is √(hh′)·exp(−|u|/2 − |v|).
    The features' dot product is √(hh′)·(0.1 + 0.9·cos 0.45u·cos 0.9v). Higher frequencies follow the peak
    more closely, but spread over more principal axes than a compact index keeps.
    """

    name = "spatial"
    outward_pull = 0.3
    measure = staticmethod(_spatial)
    map_rows = staticmethod(_fourier_features)

    def check_dim(self, dim: int) -> None:
        if dim % 2:
            raise InvalidInputError(
                f"The spatial metric cannot take {dim} values. Give a histogram followed by one spread per bin."
            )
