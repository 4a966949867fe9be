"""One query's quality, from the ranks of its relevant images."""

import numpy as np

KS = (1, 5, 10, 20, 50, 100)
BY_K = ("precision", "recall", "mean_precision", "mean_recall")
RECALL_LEVELS = np.linspace(0, 1, 21)
THRESHOLDS = (0.1, 0.2, 0.25, 0.3, 0.4)

_DEPTHS = np.arange(1, KS[-1] + 1)
_AT_KS = np.array(KS) - 1


def ranks_of(relevant: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The ascending ranks, from 1, of these places when `scores` is sorted with ties by place."""
    # Non-negative floats sort as their bits do, and one sort of integers is much quicker than an argsort.
    bits = (scores.astype(np.float32) + 0).view(np.uint32).astype(np.uint64)
    keys = bits << np.uint64(32) | np.arange(len(scores), dtype=np.uint64)
    return np.sort(keys).searchsorted(np.sort(keys[relevant])) + 1


def ranking_measures(ranks: np.ndarray) -> dict[str, np.ndarray]:
    found = np.arange(1, len(ranks) + 1)
    precisions = found / ranks
    hits = ranks.searchsorted(_DEPTHS, "right")
    interpolated = np.maximum.accumulate(precisions[::-1])[::-1]
    return {
        "map": precisions.mean(),
        "precision": (hits / _DEPTHS)[_AT_KS],
        "recall": hits[_AT_KS] / len(ranks),
        # Islam and Hamid's eq. 26 and 27: the means of P@1 … P@k, and of R@1 … R@k.
        "mean_precision": ((hits / _DEPTHS).cumsum() / _DEPTHS)[_AT_KS],
        "mean_recall": (hits.cumsum() / _DEPTHS)[_AT_KS] / len(ranks),
        "curve": interpolated[(found / len(ranks)).searchsorted(RECALL_LEVELS - 1e-9)],
    }


def threshold_measures(relative: np.ndarray, relevant: np.ndarray) -> np.ndarray:
    """(thresholds, 2) precision and recall of retrieving all whose relative distance is below each threshold."""
    retrieved = np.array([np.count_nonzero(relative < threshold) for threshold in THRESHOLDS])
    right = (relative[relevant, None] < THRESHOLDS).sum(axis=0)
    return np.column_stack([right / np.maximum(retrieved, 1), right / len(relevant)])
