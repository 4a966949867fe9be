"""Orders images by several methods and several examples. It works on arrays, so evaluation shares it."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cbir_faiss.index import EXACT_BELOW, MetricIndex

_SCALE_ROWS = 2048
_LEAST_DEPTH = 200
_TINY = 1e-12


@dataclasses.dataclass
class Term:
    """One method's part in a query."""

    index: MetricIndex
    likes: np.ndarray
    unlikes: np.ndarray | None = None
    weight: float = 1.0

    @functools.cached_property
    def floor(self) -> float:
        """The distance between identical images, which is not 0 under every metric."""
        return float(self.index.metric.distances(self.likes[0], self.likes[:1])[0])

    @property
    def is_plain(self) -> bool:
        return len(self.likes) == 1 and self.unlikes is None

    def distances(self, ids: np.ndarray) -> np.ndarray:
        """The metric's own distance to one example, or one value on that scale for several."""
        to_likes = self.index.distances(self.likes, ids)
        if self.is_plain:
            return to_likes[0]
        near = _soft_minimum(to_likes - self.floor)
        if self.unlikes is not None:
            far = _soft_minimum(self.index.distances(self.unlikes, ids) - self.floor)
            near = near * 2 * near / np.maximum(near + far, _TINY)
        return self.floor + near

    @functools.cached_property
    def scale(self) -> float:
        """How far a typical image lies from the examples. Dividing by it makes methods comparable."""
        typical = self.index.distances(self.likes, self.index.sample_ids(_SCALE_ROWS))
        return max(float(typical.mean(dtype=np.float64)) - self.floor, _TINY) if typical.size else 1.0


def _soft_minimum(distances: np.ndarray) -> np.ndarray:
    """The power mean with exponent −2: the nearest example counts most, and agreement still helps."""
    return np.mean(np.maximum(distances.astype(np.float64), _TINY) ** -2, axis=0) ** -0.5


class Scored(NamedTuple):
    ids: np.ndarray
    scores: np.ndarray
    distances: np.ndarray
    """(terms, ids)"""
    parts: np.ndarray
    """(terms, ids): what each term adds to the score."""

    @classmethod
    def plain(cls, ids: np.ndarray, distances: np.ndarray) -> "Scored":
        """One term, which scores by its distance."""
        return cls(ids, distances, distances[None], distances[None])

    def take(self, places: np.ndarray) -> "Scored":
        return Scored(self.ids[places], self.scores[places], self.distances[:, places], self.parts[:, places])

    def best(self, k: int | None) -> "Scored":
        """The k lowest scores and all that tie with the last, in order."""
        places = np.arange(len(self.ids))
        if k is not None and k < len(places):
            places = np.flatnonzero(self.scores <= np.partition(self.scores, k - 1)[k - 1])
        return self.take(places[self.scores[places].argsort(kind="stable")])


def score(terms: Sequence[Term], ids: np.ndarray) -> Scored:
    distances = np.array([term.distances(ids) for term in terms], np.float64).reshape(len(terms), len(ids))
    return fused(terms, ids, distances)


def fused(terms: Sequence[Term], ids: np.ndarray, distances: np.ndarray) -> Scored:
    """One term scores by its distance; several by the weighted mean of their scaled distances."""
    if len(terms) == 1:
        return Scored.plain(ids, distances[0])
    parts = fusion_parts(terms, distances)
    return Scored(ids, parts.sum(axis=0), distances, parts)


def fusion_parts(terms: Sequence[Term], distances: np.ndarray) -> np.ndarray:
    total = sum(term.weight for term in terms)
    scaled = zip(terms, distances, strict=True)
    return np.array([term.weight / total * (own - term.floor).clip(0) / term.scale for term, own in scaled])


def searched_ids(terms: Sequence[Term], ids: np.ndarray | None, without: np.ndarray) -> np.ndarray:
    """Those of `ids` (by default all) that every term can score."""
    ids = terms[0].index.ids() if ids is None else ids
    for term in terms:
        ids = ids[term.index.contains(ids)]
    return ids[~np.isin(ids, without)]


def nearest(terms: Sequence[Term], k: int, among: np.ndarray | None, without: np.ndarray, exact: bool) -> Scored:
    """The best k and their ties, among the ids `among` (by default all) other than those `without`."""
    if len(terms) == 1 and terms[0].is_plain:
        return _nearest_to_one(terms[0], k, among, without, exact)
    if not exact and len(terms[0].index if among is None else among) >= EXACT_BELOW:
        # What suits every term is often in none's top k, so each shortlist reaches much deeper.
        depth = max(_LEAST_DEPTH, 10 * k) + len(without)
        found = [term.index.search(term.likes, min(depth, len(term.index) or 1), ids=among)[1] for term in terms]
        among = np.unique(np.concatenate(found, axis=None))
    return score(terms, searched_ids(terms, among, without)).best(k)


def _nearest_to_one(term: Term, k: int, among: np.ndarray | None, without: np.ndarray, exact: bool) -> Scored:
    depth = min(k, len(term.index)) + len(without) + 1
    while True:
        (distances,), (ids,) = term.index.search(term.likes, depth, exact=exact, ids=among)
        kept = (ids >= 0) & (ids[:, None] != without).all(axis=1)
        scores = distances[kept]
        if ids[-1] < 0 or scores[-1] > scores[k - 1]:
            return Scored.plain(ids[kept], scores).best(k)
        depth = min(8 * depth, len(term.index) + 1)  # the tie at the k-th place goes on


def relative(distances: np.ndarray, combine: str) -> np.ndarray:
    """What Kekre and Patil's threshold applies to: (methods, images) distances as shares of each method's largest."""
    shares = distances / np.maximum(distances.max(axis=1, keepdims=True, initial=0), _TINY)
    return shares.max(axis=0) if combine == "and" else shares.min(axis=0)
