"""Nearest neighbours under a metric that FAISS does not have."""

import logging
import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cbir_faiss.arguments import positive
from cbir_faiss.errors import InvalidInputError
from cbir_faiss.index import cache, ranking, saving, searching
from cbir_faiss.index.locks import ReadWriteLock
from cbir_faiss.index.rows import Rows, checked_ids
from cbir_faiss.index.shortlist import Shortlist
from cbir_faiss.kernels import read_only
from cbir_faiss.metrics import Metric, get_metric

DEFAULT_RECALL = 0.99
EXACT_BELOW = 10_000
"""With fewer rows than this, a full scan is quick enough and no FAISS index is chosen."""
UNCOVERED_ROWS = 512
"""So many new rows are scanned beside the shortlist before FAISS takes them in."""
MAX_RESULTS = 2**31
_DEAD_SHARE = 0.25


class MetricIndex:
    """Descriptors searched by their true metric: FAISS gives a shortlist, and the metric re-ranks it.

    `factory` is a FAISS factory string or an empty L2 `faiss.Index` as wide as `metric.embed`'s rows; by
    default one is chosen by size. `recall` is the share of the exact results that searches are calibrated to
    find. Any number of threads may search at once; changes wait for them.
    """

    def __init__(self, metric: Metric | str, dim: int, factory: Any = None, *, recall: float = DEFAULT_RECALL) -> None:
        self.metric = metric if isinstance(metric, Metric) else get_metric(metric)
        self.dim = positive("dim", dim)
        self.metric.check_dim(dim)
        if not 0 < recall <= 1:
            raise InvalidInputError(f"recall={recall} is not a share. Give a number above 0, up to 1.")
        self.recall = recall
        self.shortlist: Shortlist | None = None
        """The FAISS index in use and its calibrated settings, once built."""
        self._factory = factory
        self._rows = Rows(np.empty((0, dim), np.float32), np.empty(0, np.int64))
        self._lock = ReadWriteLock()
        self._builds_itself = True
        self._looked_at = 0
        if factory is not None:
            from cbir_faiss.index.factory_shortlist import empty_index

            empty_index(factory, self.metric.embedded_dim(dim))

    @classmethod
    def over(
        cls,
        metric: Metric | str,
        descriptors: np.ndarray,
        ids: np.ndarray | None = None,
        dead_rows: ArrayLike = (),
        shortlist: Shortlist | None = None,
        **options: Any,
    ) -> "MetricIndex":
        """An index over a `float32` matrix, such as a memory map, that is neither copied nor checked.

        It builds a shortlist only when `build` is called, and scans until then.
        """
        if descriptors.ndim != 2 or descriptors.dtype != np.float32 or not descriptors.flags.c_contiguous:
            raise InvalidInputError("Only a C-ordered float32 matrix can be used in place. Use `add` for others.")
        ids = np.arange(len(descriptors)) if ids is None else checked_ids(ids)
        _require_one_id_each(ids, descriptors)
        index = cls(metric, descriptors.shape[1], **options)
        index._rows, index.shortlist, index._builds_itself = (Rows(descriptors, ids, dead_rows), shortlist, False)
        return index

    def __len__(self) -> int:
        return self._rows.live_count

    def __repr__(self) -> str:
        kind = self.shortlist.settings.factory if self.shortlist else "no FAISS index"
        return f"<MetricIndex of {len(self):,} × {self.dim}, {self.metric.name}, {kind}>"

    def add(self, descriptors: ArrayLike, ids: ArrayLike | None = None) -> np.ndarray:
        """Copy rows in, and return their ids. Without `ids`, they count on from the largest so far."""
        matrix = self.metric.checked(descriptors, self.dim)
        with self._lock.writing():
            rows = self._rows
            new = rows.next_id + np.arange(len(matrix)) if ids is None else checked_ids(ids)
            _require_one_id_each(new, matrix)
            if len(new) and new.min() < 0:
                raise InvalidInputError(f"Id {new.min()} is negative, and −1 means no result. Give ids from 0 up.")
            ordered = np.sort(new)
            repeated = ordered[1:][ordered[1:] == ordered[:-1]]
            if not len(repeated) and len(new) and ordered[0] < rows.next_id:
                repeated = new[rows.find(new) >= 0]
            if len(repeated):
                raise InvalidInputError(f"Id {repeated[0]} is repeated. Remove the old row first, or use another id.")
            if len(new):
                rows.append(matrix, new)
            return new

    def remove(self, ids: ArrayLike) -> int:
        """Returns how many of the ids were present."""
        wanted = np.unique(checked_ids(ids))
        with self._lock.writing():
            found = self._rows.find(wanted)
            self._rows.kill(found[found >= 0])
            return int((found >= 0).sum())

    def build(self) -> None:
        """Train, fill and calibrate the FAISS index now, rather than at the first search."""
        with self._lock.writing():
            if self._builds_itself and self._is_sparse():
                self._rows, self.shortlist = self._rows.compacted(), None
            if len(self) < (EXACT_BELOW if self._factory is None else 1):
                self.shortlist = None
            else:
                from cbir_faiss.index.building import brought_up_to_date
                from cbir_faiss.index.factory_shortlist import TrainingError

                known, self.shortlist = self.shortlist, None  # a failure must not leave half an update in use
                try:
                    self.shortlist = brought_up_to_date(known, self.metric, self._rows, self._factory, self.recall)
                except TrainingError:
                    if len(self) >= EXACT_BELOW:  # below that, scanning is fine until there are enough rows
                        raise
            self._looked_at = len(self._rows)

    def _is_sparse(self) -> bool:
        return len(self) < (1 - _DEAD_SHARE) * len(self._rows)

    def _build_if_due(self) -> None:
        new_rows = len(self._rows) - self._looked_at
        if self._builds_itself and (new_rows > (UNCOVERED_ROWS if self.shortlist else 0) or self._is_sparse()):
            self.build()

    def search(
        self, queries: ArrayLike, k: int = 10, *, exact: bool = False, ids: ArrayLike | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """True distances and ids, each (queries, k), nearest first and ties by id.

        Missing results are id −1 at distance `inf`. `ids` limits the search to those rows.
        """
        matrix, k = self.metric.checked(queries, self.dim), positive("k", k)
        if k * len(matrix) > MAX_RESULTS:
            raise InvalidInputError(f"{len(matrix)} × {k} results is past the limit of {MAX_RESULTS}. Ask for fewer.")
        if not exact:
            self._build_if_due()
        with self._lock:
            allowed, count = self._allowed(ids)
            if exact or self.shortlist is None or k >= count:
                return ranking.scan(self.metric, self._rows, matrix, k, allowed, self._rows.ids)
            return searching.search(self.shortlist, self._rows, matrix, k, allowed, count)

    def range_search(
        self, queries: ArrayLike, radius: float, *, ids: ArrayLike | None = None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Every row nearer than `radius`, exactly, as FAISS shapes it: limits, distances and ids.

        Query `i`'s results are `limits[i]:limits[i + 1]`, nearest first.
        """
        if np.isnan(radius):
            raise InvalidInputError("The radius is NaN. Give a distance.")
        matrix = self.metric.checked(queries, self.dim)
        with self._lock:
            return ranking.within(self.metric, self._rows, matrix, radius, self._allowed(ids)[0])

    def distances(self, queries: ArrayLike, ids: ArrayLike | None = None) -> np.ndarray:
        """(queries, ids) exact distances to the rows of these ids, by default to all in the order added."""
        matrix = self.metric.checked(queries, self.dim)
        with self._lock:
            rows = self._rows.live.nonzero()[0].copy() if ids is None else self._rows_of(ids)
            return self.metric.measure(matrix, self._rows.matrix, rows)

    def view(self, ids: ArrayLike | None = None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For scans of your own: the read-only matrix, each row's id, and which rows are live and among `ids`."""
        with self._lock:
            return self._rows.matrix, self._rows.ids, self._allowed(ids)[0]

    def _allowed(self, ids: ArrayLike | None) -> tuple[np.ndarray, int]:
        if ids is None:
            return self._rows.live, self._rows.live_count
        found = self._rows.find(checked_ids(ids))
        allowed = np.zeros(len(self._rows), bool)
        allowed[found[found >= 0]] = True
        return read_only(allowed), int(np.count_nonzero(allowed))

    def ids(self) -> np.ndarray:
        """All ids, ascending."""
        with self._lock:
            return np.sort(self._rows.ids[self._rows.live])

    def sample_ids(self, count: int) -> np.ndarray:
        """All ids while the index is small; otherwise about `count`, evenly spread over its rows."""
        with self._lock:
            step = 1 if len(self) < EXACT_BELOW else len(self) // count
            return self._rows.ids[::step][self._rows.live[::step]]

    def contains(self, ids: ArrayLike) -> np.ndarray:
        with self._lock:
            return self._rows.find(checked_ids(ids)) >= 0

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
        self._build_if_due()
        factory = self._factory if isinstance(self._factory, str) else None
        fields = {"metric": self.metric.name, "recall": self.recall, "factory": factory}
        with self._lock:
            own_index = factory is None and self._factory is not None
            saving.save(Path(path).expanduser(), self._rows, self.shortlist, {**fields, "own_index": own_index})

    @classmethod
    def load(cls, path: str | os.PathLike[str], metric: Metric | None = None) -> "MetricIndex":
        """Open a saved index with its descriptors memory-mapped. Give `metric` if it is one of your own."""
        directory = Path(path).expanduser()
        manifest, rows = saving.load(directory)
        index = cls(metric or manifest["metric"], rows.matrix.shape[1], manifest["factory"], recall=manifest["recall"])
        shortlist_file = saving.shortlist_file(directory, manifest["generation"])
        index._rows, index.shortlist = rows, cache.read(shortlist_file, manifest["generation"], index.metric)
        if index.shortlist:
            index._looked_at = index.shortlist.settings.covered
            if manifest["own_index"]:
                index._factory = index.shortlist.index
        elif shortlist_file.exists():
            logging.getLogger(__name__).warning(
                "%s is damaged or outdated; the next search rebuilds it.", shortlist_file
            )
        return index

    def export(self, path: str | os.PathLike[str], factory: str | None = None) -> dict[str, Any]:
        """Write an L2 index of `metric.embed` rows, labelled by id, that plain `faiss.read_index` searches.

        Returns its factory string and, for k = 10 and 100, the search parameters that reach `recall`.
        """
        from cbir_faiss.index.exporting import export, plain_factory

        with self._lock:
            width = self.metric.embedded_dim(self.dim)
            chosen = factory or ("Flat" if len(self) < EXACT_BELOW else plain_factory(len(self), width))
            return export(Path(path).expanduser(), self.metric, self._rows, chosen, self.recall)


def _require_one_id_each(ids: np.ndarray, matrix: np.ndarray) -> None:
    if len(ids) != len(matrix):
        raise InvalidInputError(f"Got {len(ids)} ids for {len(matrix)} rows. Give one id per row.")
