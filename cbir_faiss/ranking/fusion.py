"""One score from several methods."""

from collections.abc import Sequence

import numpy as np

from cbir_faiss.ranking.scored import Scored
from cbir_faiss.ranking.terms import Term

_TINY = 1e-12


def distances_to(terms: Sequence[Term], ids: np.ndarray) -> np.ndarray:
    return np.array([term.distances(ids) for term in terms], np.float64).reshape(len(terms), len(ids))


def score(terms: Sequence[Term], ids: np.ndarray) -> Scored:
    """One term scores by its distance; several by the weighted mean of their scaled distances."""
    distances = distances_to(terms, ids)
    if len(terms) == 1:
        return Scored.plain(ids, distances[0])
    parts = fusion_parts(terms, distances)
    return Scored(ids, parts.sum(axis=0), distances, parts)


def fusion_parts(terms: Sequence[Term], distances: np.ndarray) -> np.ndarray:
    total = sum(term.weight for term in terms)
    scaled = zip(terms, distances, strict=True)
    return np.array([term.weight / total * (own - term.floor).clip(0) / term.scale for term, own in scaled])


def relative(distances: np.ndarray, combine: str, largest: np.ndarray | None = None) -> np.ndarray:
    """What Kekre and Patil's threshold applies to: (methods, images) distances as shares of each method's largest."""
    shares = _shares(distances, distances.max(axis=1, initial=0) if largest is None else largest)
    return shares.max(axis=0) if combine == "and" else shares.min(axis=0)


def thresholded(ids: np.ndarray, distances: np.ndarray, largest: np.ndarray, threshold: float, combine: str) -> Scored:
    """The images that pass. Among several methods, one decides for each image."""
    passing = (deciding := relative(distances, combine, largest)) < threshold
    ids, distances, deciding = ids[passing], distances[:, passing], deciding[passing]
    if len(distances) == 1:
        return Scored.plain(ids, distances[0])
    return Scored(ids, deciding, distances, (_shares(distances, largest) == deciding).astype(float))


def _shares(distances: np.ndarray, largest: np.ndarray) -> np.ndarray:
    return distances / np.maximum(largest[:, None], _TINY)
