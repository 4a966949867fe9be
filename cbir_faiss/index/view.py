"""The questions that can be put to rows and their shortlist."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cbir_faiss.arguments import positive
from cbir_faiss.errors import InvalidInputError
from cbir_faiss.index import bounds, cache, nearest, sampling, saving, searching, staleness
from cbir_faiss.index.locks import ReadWriteLock
from cbir_faiss.index.parallel import map_blocks
from cbir_faiss.index.rows import Rows, Selection, checked_ids
from cbir_faiss.index.shortlist import Shortlist
from cbir_faiss.index.staleness import DEFAULT_RECALL
from cbir_faiss.metrics import Metric

MAX_RESULTS = 2**31
_GRAPH_ROWS, _DERIVED_ROWS = 8192, 2**17

type Among = ArrayLike | Selection | None
"""Ids, what `select` made of them, or None for all rows."""


class MetricView:
    """Descriptors searched by their true metric: FAISS gives a shortlist, and the metric re-ranks it.

    Without a shortlist, every row is compared. Any number of threads may search at once.
    """

    def __init__(
        self,
        metric: Metric,
        rows: Rows,
        shortlist: Shortlist | None = None,
        factory: Any = None,
        recall: float = DEFAULT_RECALL,
    ) -> None:
        self.metric = metric
        self.dim: int = rows.matrix.shape[1]
        self.recall = recall
        self.shortlist = shortlist
        """The FAISS index in use and its calibrated settings, once built."""
        self._factory = factory
        self._rows = rows
        self._lock = ReadWriteLock()
        self._last_search: tuple[object, searching.Search] | None = None
        """What was last asked for, and its search, which the next query is likely to want too."""

    def __len__(self) -> int:
        return self._rows.live_count

    def __repr__(self) -> str:
        kind = self.shortlist.settings.factory if self.shortlist else "no FAISS index"
        return f"<MetricIndex of {len(self):,} × {self.dim}, {self.metric.name}, {kind}>"

    def __getstate__(self) -> dict[str, Any]:
        # A shortlist holds views into its FAISS index, which would each become a copy.
        return vars(self) | {"shortlist": self.shortlist and cache.contents_of(self.shortlist), "_last_search": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, shortlist=state["shortlist"] and cache.restored(state["shortlist"], state["metric"]))

    @property
    def identity(self) -> object:
        """The same for views that give the same answers."""
        return self._rows, self.shortlist

    def _catch_up(self) -> None:
        """Called before the shortlist is used, for an index whose rows can change."""

    def select(self, ids: ArrayLike) -> Selection:
        """A filter that any number of searches can take as `ids`, until the index next changes."""
        self._catch_up()
        with self._lock:
            return self._rows.select(checked_ids(ids))

    def _selection(self, ids: Among) -> Selection:
        if not isinstance(ids, Selection):
            return self._rows.everything if ids is None else self._rows.select(checked_ids(ids))
        if ids.within is not self._rows.everything:
            raise InvalidInputError("That selection is of another index, or this one has changed. Call `select` again.")
        return ids

    def search(
        self, queries: ArrayLike, k: int = 10, *, exact: bool = False, ids: Among = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """True distances and ids, each (queries, k), nearest first and ties by id.

        Missing results are id −1 at distance `inf`. `ids` limits the search to those rows.
        """
        matrix, k = self.metric.checked(queries, self.dim), positive("k", k)
        if k * len(matrix) > MAX_RESULTS:
            raise InvalidInputError(f"{len(matrix)} × {k} results is past the limit of {MAX_RESULTS}. Ask for fewer.")
        if not exact:
            self._catch_up()
        with self._lock:
            among = self._selection(ids)
            if exact or self.shortlist is None or k >= among.count:
                return nearest.scan(self.metric, self._rows, matrix, k, among, self._rows.ids)
            asked, last = (self.shortlist, k, among, self.recall), self._last_search
            if last is None or last[0] != asked:
                self._last_search = last = asked, searching.Search(self.shortlist, self._rows, k, among, self.recall)
            return last[1].nearest(matrix)

    def neighbors(self, k: int = 10, *, exact: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Each row's k nearest others, in the order of `ids()`: distances and ids, as `search` gives them."""
        own, k = self.ids(), positive("k", k)
        if k * len(own) > MAX_RESULTS:
            raise InvalidInputError(f"{len(own)} × {k} results is past the limit of {MAX_RESULTS}. Ask for fewer.")
        graph = np.empty((len(own), k), np.float32), np.empty((len(own), k), np.int64)
        for start in range(0, len(own), _GRAPH_ROWS):
            part = slice(start, start + _GRAPH_ROWS)
            found = self.search(self.descriptors(own[part]), k + 1, exact=exact)
            # Among copies of one row, a row itself need not come first, or at all.
            others = np.argsort(found[1] == own[part, None], axis=1, kind="stable")[:, :k]
            graph[0][part], graph[1][part] = (np.take_along_axis(block, others, axis=1) for block in found)
        return graph

    def sampled_recall(self, count: int = sampling.CHECKED_QUERIES) -> float:
        """Recall@10 of `search` against exact search, for `count` seeded draws from the rows as they are now.

        Each draw's near-copies are treated as absent. Compare the result with `least_sampled_recall`.
        """
        count = positive("count", count)
        self._catch_up()
        with self._lock:
            if self.shortlist is None or not len(self):
                return 1.0
            sample = sampling.Sample(self.metric, self._rows, sampling.drawn_rows(self._rows, count))
            return sample.searched(self.shortlist, 10, self.recall)[0][10]

    def least_sampled_recall(self, count: int = sampling.CHECKED_QUERIES) -> float:
        """An index that meets its target gives a lower `sampled_recall(count)` at most once in 100,000 times."""
        return sampling.least_plausible_recall(self.recall, positive("count", count))

    def range_search(
        self, queries: ArrayLike, radius: float, *, ids: Among = None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Every row nearer than `radius`, exactly, as FAISS shapes it: limits, distances and ids.

        Query `i`'s results are `limits[i]:limits[i + 1]`, nearest first.
        """
        if np.isnan(radius):
            raise InvalidInputError("The radius is NaN. Give a distance.")
        matrix = self.metric.checked(queries, self.dim)
        with self._lock:
            return nearest.within(self.metric, self._rows, matrix, radius, self._selection(ids))

    def within_share(self, query: ArrayLike, share: float, without: ArrayLike) -> tuple[float, int, np.ndarray] | None:
        """The largest distance from one query and its id, then the ids that may lie within a share of it.

        Rows `without` do not count. None where there is no quicker way than to compare every row.
        """
        matrix = self.metric.checked(query, self.dim)
        with self._lock:
            rows = self._rows
            left_out = rows.find(checked_ids(without))
            if len(self) <= len(left_out) or not (sketches := bounds.sketches_for(self.metric, rows)):
                return None
            allowed, bounded = rows.live.copy(), bounds.Bounded(self.metric, rows, sketches, matrix)
            allowed[left_out[left_out >= 0]] = False
            largest, farthest = bounded.largest(allowed)
            return (
                largest,
                int(rows.ids[farthest]),
                rows.ids[bounded.within(1.0001 * share * largest + 1e-12, allowed)[1]],
            )

    def distances(self, queries: ArrayLike, ids: ArrayLike | None = None) -> np.ndarray:
        """(queries, ids) exact distances to the rows of these ids, by default to all in the order added."""
        matrix = self.metric.checked(queries, self.dim)
        with self._lock:
            rows = self._rows.everything.numbers if ids is None else self._rows_of(ids)
            return self.metric.measure(matrix, self._rows.matrix, rows)

    def view(self, ids: Among = None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For scans of your own: the read-only matrix, each row's id, and which rows are live and among `ids`."""
        with self._lock:
            return self._rows.matrix, self._rows.ids, self._selection(ids).mask

    def derived(self, work: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """What `work` makes of each of `view`'s rows. It is kept until they change."""
        with self._lock:
            matrix, known = self._rows.matrix, self._rows.derived
            if work not in known:
                parts = map_blocks(lambda part: work(matrix[part]), len(matrix), _DERIVED_ROWS)
                known[work] = np.concatenate(parts or [work(matrix)])
            return known[work]

    def ids(self, among: Among = None) -> np.ndarray:
        """All ids, or those of a selection, ascending."""
        with self._lock:
            return np.sort(self._rows.ids[self._selection(among).numbers], kind="stable")

    def sample_ids(self, count: int) -> np.ndarray:
        """All ids while the index is small; otherwise about `count`, evenly spread over its rows."""
        with self._lock:
            return self._rows.ids[self._sampled_rows(count)]

    def typical_distances(self, queries: ArrayLike, count: int) -> np.ndarray:
        """To the rows of `sample_ids`."""
        matrix = self.metric.checked(queries, self.dim)
        with self._lock:
            return self.metric.measure(matrix, self._rows.matrix, self._sampled_rows(count))

    def _sampled_rows(self, count: int) -> np.ndarray:
        step = 1 if staleness.is_small(len(self)) else max(1, len(self) // count)
        return step * np.flatnonzero(self._rows.live[::step])

    def contains(self, ids: ArrayLike, among: Selection | None = None) -> np.ndarray:
        with self._lock:
            found = self._rows.find(checked_ids(ids))
            present = found >= 0
            if among is not None:
                present[present] = self._selection(among).mask[found[present]]
            return present

    def descriptors(self, ids: ArrayLike) -> np.ndarray:
        """The stored rows of these ids."""
        with self._lock:
            return self._rows.matrix[self._rows_of(ids)]

    def _rows_of(self, ids: ArrayLike) -> np.ndarray:
        wanted = checked_ids(ids)
        found = self._rows.find(wanted)
        if (found < 0).any():
            raise InvalidInputError(f"Id {wanted[found < 0][0]} is not in the index. Check it with `contains`.")
        return found

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a directory, building first if that is due. An earlier save there is replaced atomically."""
        self._catch_up()
        factory = self._factory if isinstance(self._factory, str) else None
        fields = {"metric": self.metric.name, "recall": self.recall, "factory": factory}
        with self._lock:
            own_index = factory is None and self._factory is not None
            saving.save(Path(path).expanduser(), self._rows, self.shortlist, {**fields, "own_index": own_index})

    def export(self, path: str | os.PathLike[str], factory: str | None = None) -> dict[str, Any]:
        """Write an L2 index of `metric.embed` rows, labelled by id, that plain `faiss.read_index` searches.

        Returns its factory string and, for k = 10 and 100, the search parameters that reach `recall`.
        """
        from cbir_faiss.index.exporting import export, plain_factory

        with self._lock:
            width = self.metric.embedded_dim(self.dim)
            chosen = factory or ("Flat" if staleness.is_small(len(self)) else plain_factory(len(self), width))
            return export(Path(path).expanduser(), self.metric, self._rows, chosen, self.recall)
