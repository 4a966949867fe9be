"""Images with their scores."""

from typing import NamedTuple

import numpy as np


class Scored(NamedTuple):
    ids: np.ndarray
    scores: np.ndarray
    distances: np.ndarray
    """(terms, ids)"""
    parts: np.ndarray
    """(terms, ids): what each term adds to the score."""

    @classmethod
    def plain(cls, ids: np.ndarray, distances: np.ndarray) -> Scored:
        """One term, which scores by its distance."""
        return cls(ids, distances, distances[None], distances[None])

    def take(self, places: np.ndarray) -> Scored:
        return Scored(self.ids[places], self.scores[places], self.distances[:, places], self.parts[:, places])

    def joined(self, other: Scored) -> Scored:
        """With those of `other` that it lacks."""
        new = other.take(~np.isin(other.ids, self.ids))
        return Scored(*(np.concatenate(pair, axis=-1) for pair in zip(self, new, strict=True)))

    def best(self, k: int | None) -> Scored:
        """The k lowest scores and all that tie with the last, in order."""
        places = np.arange(len(self.ids))
        if k is not None and k < len(places):
            places = np.flatnonzero(self.scores <= np.partition(self.scores, k - 1)[k - 1])
        return self.take(places[self.scores[places].argsort(kind="stable")])
