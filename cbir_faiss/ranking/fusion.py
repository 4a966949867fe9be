"""One score from several methods."""

from collections.abc import Sequence

import numpy as np

from cbir_faiss.ranking.scored import Scored
from cbir_faiss.ranking.terms import Term

_TINY = 1e-12


def score(terms: Sequence[Term], ids: np.ndarray) -> Scored:
    """One term scores by its distance; several by the weighted mean of their scaled distances."""
    distances = np.array([term.distances(ids) for term in terms], np.float64).reshape(len(terms), len(ids))
    if len(terms) == 1:
        return Scored.plain(ids, distances[0])
    parts = fusion_parts(terms, distances)
    return Scored(ids, parts.sum(axis=0), distances, parts)


def fusion_parts(terms: Sequence[Term], distances: np.ndarray) -> np.ndarray:
    total = sum(term.weight for term in terms)
    scaled = zip(terms, distances, strict=True)
    return np.array([term.weight / total * (own - term.floor).clip(0) / term.scale for term, own in scaled])


def relative(distances: np.ndarray, combine: str) -> np.ndarray:
    """What Kekre and Patil's threshold applies to: (methods, images) distances as shares of each method's largest."""
    shares = distances / np.maximum(distances.max(axis=1, keepdims=True, initial=0), _TINY)
    return shares.max(axis=0) if combine == "and" else shares.min(axis=0)
