"""One method's part in a query: how far each image lies from what is wanted."""

import dataclasses
import functools
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from cbir_faiss.arguments import worker_count
from cbir_faiss.index import MetricView, Selection
from cbir_faiss.index.parallel import map_blocks
from cbir_faiss.kernels import read_only
from cbir_faiss.ranking.scored import Scored

_SCALE_ROWS = 2048
_SCAN_ROWS = 2**17
_TINY = 1e-12
_PERFECT_MATCH = 5
"""In standard deviations below the mean: about as many as lie between a typical picture and an identical one."""
_TYPICAL_PICTURES = 16


@dataclasses.dataclass(kw_only=True)
class Term(ABC):
    index: MetricView
    among: Selection | None = None
    """The rows that pass the query's filters. They decide what is returned, never how it is scored."""
    weight: float = 1.0

    @property
    def count(self) -> int:
        return len(self.index) if self.among is None else self.among.count

    @property
    def floor(self) -> float:
        """The least distance, which is not 0 under every metric."""
        return 0.0

    @property
    def scale(self) -> float:
        """How far a typical image lies. Dividing by it makes methods comparable."""
        return 1.0

    @abstractmethod
    def distances(self, ids: np.ndarray) -> np.ndarray:
        """To these images."""

    @abstractmethod
    def candidates(self, depth: int, exact: bool) -> np.ndarray:
        """Ids that should hold the `depth` nearest, padded with −1."""

    def between(self, ids: np.ndarray) -> np.ndarray:
        """These images' distances from each other, on the scale of `distances`."""
        return self.index.distances(self.index.descriptors(ids), ids)

    def nearest(self, k: int, without: np.ndarray, exact: bool) -> Scored | None:
        """The best k and their ties, where that is quicker than scoring candidates."""
        return None

    def within_share(self, share: float, without: np.ndarray) -> tuple[float, int, np.ndarray] | None:
        """As `MetricView.within_share`."""
        return None


@dataclasses.dataclass(kw_only=True)
class CostTerm(Term):
    """A wish that no embedding follows, such as part of a palette. Every row is scanned."""

    sketches: Callable[[np.ndarray], np.ndarray]
    costs: Callable[[np.ndarray, np.ndarray, np.ndarray, int], tuple[np.ndarray, np.ndarray]]
    """From rows, their sketches, which are allowed, and k: those that may be among the best k, with distances."""

    def distances(self, ids: np.ndarray) -> np.ndarray:
        rows = read_only(self.index.descriptors(ids))
        return self.costs(rows, self.sketches(rows), read_only(np.ones(len(ids), bool)), max(len(ids), 1))[1]

    def candidates(self, depth: int, exact: bool) -> np.ndarray:
        return self.nearest(depth, np.empty(0, np.int64), exact).ids

    def nearest(self, k: int, without: np.ndarray, exact: bool) -> Scored:
        (matrix, ids, allowed), sketches = self.index.view(self.among), self.index.derived(self.sketches)

        def contenders(part: slice) -> tuple[np.ndarray, np.ndarray]:
            found, distances = self.costs(matrix[part], sketches[part], allowed[part], k + len(without))
            return ids[part][found], distances

        # Each block learns anew how good the best are, so there is only one for each core.
        parts = map_blocks(contenders, len(ids), max(_SCAN_ROWS, -(-len(ids) // worker_count())))
        found, distances = map(np.concatenate, zip((ids[:0], np.empty(0, np.float32)), *parts, strict=True))
        kept = ~np.isin(found, without)
        return Scored.plain(found[kept], distances[kept]).best(k)


@dataclasses.dataclass(kw_only=True)
class ExampleTerm(Term):
    """Descriptors to be near, and any to be far from."""

    likes: np.ndarray
    unlikes: np.ndarray | None = None
    against: Sequence[Term] = ()
    """More to be far from, whose distances have scales of their own: words, or pictures where the likes are words."""
    looked_up: tuple[np.ndarray, np.ndarray] | None = None
    """The first search's distances and ids, where a batch has found them already."""

    @functools.cached_property
    def floor(self) -> float:
        return float(self.index.metric.distances(self.likes[0], self.likes[:1])[0])

    @property
    def is_plain(self) -> bool:
        return len(self.likes) == 1 and self.unlikes is None and not self.against

    def distances(self, ids: np.ndarray) -> np.ndarray:
        """The metric's own distance to one example, or one value on that scale for several."""
        to_likes = self.index.distances(self.likes, ids)
        if self.is_plain:
            return to_likes[0]
        near = _soft_minimum(to_likes - self.floor)
        unlike = [self.scale * _scaled(term, ids) for term in self.against]
        if self.unlikes is not None:
            unlike += list(self.index.distances(self.unlikes, ids) - self.floor)
        if unlike:
            near = near * 2 * near / np.maximum(near + _soft_minimum(np.array(unlike)), _TINY)
        return self.floor + near

    @functools.cached_property
    def scale(self) -> float:
        typical = self.index.typical_distances(self.likes, _SCALE_ROWS)
        return max(float(typical.mean(dtype=np.float64)) - self.floor, _TINY) if typical.size else 1.0

    def candidates(self, depth: int, exact: bool) -> np.ndarray:
        return self.index.search(self.likes, depth, exact=exact, ids=self.among)[1]

    def within_share(self, share: float, without: np.ndarray) -> tuple[float, int, np.ndarray] | None:
        return self.index.within_share(self.likes, share, without) if self.is_plain else None

    def nearest(self, k: int, without: np.ndarray, exact: bool) -> Scored | None:
        depth = k + len(without) + 1
        while self.is_plain:
            if self.looked_up and len(self.looked_up[0]) == depth:
                distances, ids = self.looked_up
            else:
                (distances,), (ids,) = self.index.search(self.likes, depth, exact=exact, ids=self.among)
            kept = (ids >= 0) & (ids[:, None] != without).all(axis=1)
            scores = distances[kept]
            if ids[-1] < 0 or scores[-1] > scores[k - 1]:
                return Scored.plain(ids[kept], scores).best(k)
            depth = min(8 * depth, self.count + 1)  # the tie at the k-th place goes on
        return None


@dataclasses.dataclass(kw_only=True)
class WordTerm(ExampleTerm):
    """Words lie far from every picture, and the best match only a little nearer than the rest.

    Counted from 0, they would hardly weigh beside an example. So they count from where a perfect match would lie.
    """

    @functools.cached_property
    def floor(self) -> float:
        typical = self.index.typical_distances(self.likes, _SCALE_ROWS)[0]
        if not typical.size:
            return 0.0
        nearest, spread = self.index.search(self.likes, 1)[0].min(), typical.std()
        return float(min(typical.mean() - _PERFECT_MATCH * spread, nearest - spread))

    def between(self, ids: np.ndarray) -> np.ndarray:
        pictures = ExampleTerm(index=self.index, likes=self.index.descriptors(ids[:_TYPICAL_PICTURES]))
        return self.floor + super().between(ids) * self.scale / pictures.scale


def look_up_together(searches: Sequence[tuple[Sequence[Term], int]]) -> None:
    """Each search is its terms and its depth. Those that differ only in their one example go as a batch."""
    batches: dict[tuple[object, Selection | None, int], list[ExampleTerm]] = defaultdict(list)
    for (term, *others), depth in searches:
        if not others and isinstance(term, ExampleTerm) and term.is_plain:
            batches[term.index.identity, term.among, depth].append(term)
    for (_, among, depth), terms in batches.items():
        found = terms[0].index.search(np.vstack([term.likes for term in terms]), depth, ids=among)
        for term, distances, ids in zip(terms, *found, strict=True):
            term.looked_up = distances, ids


def _scaled(term: Term, ids: np.ndarray) -> np.ndarray:
    """0 for a perfect match and 1 for a typical image, which one that the term cannot score is taken for."""
    scaled, known = np.ones(len(ids)), term.index.contains(ids)
    scaled[known] = (term.distances(ids[known]) - term.floor) / term.scale
    return scaled


def _soft_minimum(distances: np.ndarray) -> np.ndarray:
    """The power mean with exponent −2: the nearest example counts most, and agreement still helps."""
    return np.mean(np.maximum(distances.astype(np.float64), _TINY) ** -2, axis=0) ** -0.5
