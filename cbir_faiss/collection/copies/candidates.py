"""Pairs that may be copies, from fingerprints that mirrors, quarter turns and brightness barely change."""

import numpy as np

from cbir_faiss.index import MetricIndex
from cbir_faiss.matching import fingerprints
from cbir_faiss.metrics import Euclidean

_NEIGHBORS = 6
_BLOCK = 4096


def pairs(sketches: np.ndarray, drawn: np.ndarray) -> np.ndarray:
    """(n, 2) distinct pairs of the `drawn` row numbers, the smaller first, sorted."""
    found = []
    # Shapes find copies among grey or like-coloured pictures; colours still find them after a crop shifts the shapes.
    for fingerprint in (fingerprints.shapes, fingerprints.colors):
        rows = np.concatenate(
            [fingerprint(sketches[drawn[start : start + _BLOCK]]) for start in range(0, len(drawn), _BLOCK)]
        )
        index = MetricIndex.over(Euclidean(), rows, recall=0.9)  # a copy is far nearer than a typical neighbour
        nearest = index.search(rows, _NEIGHBORS + 1)[1]
        found.append(np.column_stack([np.arange(len(rows)).repeat(nearest.shape[1]), nearest.ravel()]))
    first, second = np.sort(np.concatenate(found), axis=1).T
    keys = np.unique((first * len(sketches) + second)[(first >= 0) & (first != second)])
    return drawn[np.column_stack(np.divmod(keys, len(sketches)))]
