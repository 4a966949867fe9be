"""The one way to rank: candidates, their scores, then any re-ranking."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from cbir_faiss.arguments import positive
from cbir_faiss.errors import InvalidInputError
from cbir_faiss.index import staleness
from cbir_faiss.ranking.expansion import POOL, expanded
from cbir_faiss.ranking.fusion import distances_to, score, thresholded
from cbir_faiss.ranking.scored import Scored
from cbir_faiss.ranking.terms import Term

DEFAULT_K = 10
_LEAST_DEPTH = 200


@dataclasses.dataclass(frozen=True, kw_only=True)
class Plan:
    """What a search returns, and how hard it looks."""

    k: int | None = None
    """By default 10, or with `threshold` all that pass."""
    exact: bool = False
    threshold: float | None = None
    """A share of the largest distance in the whole index."""
    combine: str = "and"
    """Whether a photo must pass `threshold` under every method, or under any."""
    expand: bool = False
    """Re-rank the results by their own neighbours."""

    def __post_init__(self) -> None:
        if self.k is not None:
            positive("k", self.k)
        if self.combine not in ("and", "or"):
            raise InvalidInputError(f"Cannot combine by '{self.combine}'. Give 'and' or 'or'.")
        if self.threshold is not None and not 0 < self.threshold <= 1:
            raise InvalidInputError(
                f"The threshold {self.threshold} is not a share of the largest distance. "
                "Give one up to 1, such as 0.25."
            )
        if self.threshold is not None and self.expand:
            raise InvalidInputError(
                "A threshold applies to true distances, which expanding changes. Choose one of the two."
            )

    @property
    def limit(self) -> int | None:
        return DEFAULT_K if self.k is None and self.threshold is None else self.k


def within_threshold(
    terms: Sequence[Term], threshold: float, combine: str, without: np.ndarray
) -> tuple[Scored, np.ndarray]:
    """The images that pass, never those `without`; and the distance under which each term passes one.

    A filter only narrows, so the largest distance comes from the whole index.
    """
    unfiltered = _unfiltered(terms)
    ids, largest = _bounded(unfiltered, threshold, without) or (None, None)
    ids = _scorable(unfiltered, ids, without)
    distances = distances_to(unfiltered, ids)
    largest = distances.max(axis=1, initial=0) if largest is None else largest
    return _passing(terms, thresholded(ids, distances, largest, threshold, combine)), threshold * largest.clip(1e-12)


def _bounded(terms: Sequence[Term], threshold: float, without: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """The images that any term may pass, and each term's largest distance, if bounds can give them without a scan."""
    found = [one for term in terms if (one := term.within_share(threshold, without))]
    if len(found) < len(terms):
        return None
    largest, farthest, near = zip(*found, strict=True)
    if len(_scorable(terms, np.array(farthest), without)) < len(terms):  # another method lacks that image
        return None
    return np.unique(np.concatenate(near)), np.array(largest)


def _unfiltered(terms: Sequence[Term]) -> Sequence[Term]:
    return [term if term.among is None else dataclasses.replace(term, among=None) for term in terms]


def rank(terms: Sequence[Term], plan: Plan, without: np.ndarray) -> Scored:
    """At least the best k, never those `without`. A filter only narrows, so neighbours come from the whole index."""
    k = plan.k or DEFAULT_K
    if not plan.expand:
        return _nearest(terms, k, without, plan.exact)
    unfiltered, is_filtered = _unfiltered(terms), any(term.among is not None for term in terms)
    scored = expanded(unfiltered, _nearest(unfiltered, max(k, POOL), without, plan.exact))
    return _passing(terms, scored).joined(_nearest(terms, k, without, plan.exact)) if is_filtered else scored


def _passing(terms: Sequence[Term], scored: Scored) -> Scored:
    return scored.take(terms[0].index.contains(scored.ids, terms[0].among))


def _nearest(terms: Sequence[Term], k: int, without: np.ndarray, exact: bool) -> Scored:
    """The best k and their ties. Where that is every image, their ids ascend."""
    count, candidates = terms[0].count, None
    if k >= count:
        return score(terms, _scorable(terms, None, without))
    if len(terms) == 1 and (found := terms[0].nearest(k, without, exact)):
        return found
    if not exact and not staleness.is_small(count):
        # What suits every term is often in none's top k, so each shortlist reaches much deeper.
        depth = min(max(_LEAST_DEPTH, 10 * k) + len(without), count)
        candidates = np.unique(np.concatenate([term.candidates(depth, exact) for term in terms], axis=None))
    return score(terms, _scorable(terms, candidates, without)).best(k)


def _scorable(terms: Sequence[Term], ids: np.ndarray | None, without: np.ndarray) -> np.ndarray:
    """Those of `ids`, by default of all that pass the filters, that every term can score."""
    unchecked = terms if ids is not None else terms[1:]
    ids = terms[0].index.ids(terms[0].among) if ids is None else ids
    for term in unchecked:
        ids = ids[term.index.contains(ids)]
    return ids[~np.isin(ids, without)]
