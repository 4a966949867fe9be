"""Nearest neighbours under a metric that FAISS does not have."""

import logging
import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cbir_faiss.arguments import positive
from cbir_faiss.errors import InvalidInputError
from cbir_faiss.index import cache, saving, staleness
from cbir_faiss.index.rows import Rows, checked_ids
from cbir_faiss.index.staleness import DEFAULT_RECALL, checked_recall
from cbir_faiss.index.view import MetricView
from cbir_faiss.metrics import Metric, get_metric


class MetricIndex(MetricView):
    """Descriptors searched by their true metric: FAISS gives a shortlist, and the metric re-ranks it.

    `factory` is a FAISS factory string or an empty L2 `faiss.Index` as wide as `metric.embed`'s rows; by
    default one is chosen by size. `recall` is the share of the exact results that searches are calibrated to
    find. Any number of threads may search at once; changes wait for them.
    """

    def __init__(self, metric: Metric | str, dim: int, factory: Any = None, *, recall: float = DEFAULT_RECALL) -> None:
        metric = metric if isinstance(metric, Metric) else get_metric(metric)
        metric.check_dim(positive("dim", dim))
        if factory is not None:
            from cbir_faiss.index.factory_shortlist import empty_index

            empty_index(factory, metric.embedded_dim(dim))
        rows = Rows(np.empty((0, dim), np.float32), np.empty(0, np.int64))
        super().__init__(metric, rows, None, factory, checked_recall(recall))
        self._has_changed = True

    @classmethod
    def over(
        cls, metric: Metric | str, descriptors: np.ndarray, ids: np.ndarray | None = None, **options: Any
    ) -> MetricIndex:
        """An index over a `float32` matrix, such as a memory map, that is neither copied nor checked."""
        if descriptors.ndim != 2 or descriptors.dtype != np.float32 or not descriptors.flags.c_contiguous:
            raise InvalidInputError("Only a C-ordered float32 matrix can be used in place. Use `add` for others.")
        ids = np.arange(len(descriptors)) if ids is None else checked_ids(ids)
        _require_one_id_each(ids, descriptors)
        index = cls(metric, descriptors.shape[1], **options)
        index._rows = Rows(descriptors, ids)
        return index

    @staticmethod
    def attach(
        index: Any,
        metric: Metric | str,
        descriptors: ArrayLike,
        ids: ArrayLike | None = None,
        *,
        recall: float = DEFAULT_RECALL,
    ) -> MetricIndex:
        """Re-rank and calibrate over an index that already holds `metric.embed(descriptors)` under these ids.

        It needs only FAISS's `search(x, k)`, and is never changed. A `float32` matrix is used in place.
        """
        metric = metric if isinstance(metric, Metric) else get_metric(metric)
        matrix = metric.checked(descriptors)
        attached = _Attached.over(metric, matrix, None if ids is None else checked_ids(ids), recall=recall)
        if len(np.unique(own := attached.ids())) != len(own) or own.min(initial=0) < 0:
            raise InvalidInputError("The ids are repeated or negative. Give each row its own label in the index.")
        attached._factory = index
        attached.build()
        return attached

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
                self._has_changed = True
            return new

    def remove(self, ids: ArrayLike) -> int:
        """Returns how many of the ids were present."""
        wanted = np.unique(checked_ids(ids))
        with self._lock.writing():
            found = self._rows.find(wanted)
            self._rows.kill(found[found >= 0])
            self._has_changed = True
            return int((found >= 0).sum())

    def build(self) -> None:
        """Train, fill and calibrate the FAISS index now, rather than at the first search."""
        from cbir_faiss.index.building import brought_up_to_date

        with self._lock.writing():
            known, self.shortlist = self.shortlist, None  # a failure must not leave half an update in use
            self._last_search = None
            if staleness.is_sparse(len(self._rows), len(self)):
                self._rows, known = self._rows.compacted(), None
            self.shortlist = brought_up_to_date(known, self.metric, self._rows, self._factory, self.recall)
            self._has_changed = False

    def _catch_up(self) -> None:
        if not self._has_changed:
            return
        settings, counts = self.shortlist.settings if self.shortlist else None, (len(self._rows), len(self))
        if staleness.is_sparse(*counts) or staleness.is_stale(settings, *counts, self._factory):
            self.build()

    @classmethod
    def load(cls, path: str | os.PathLike[str], metric: Metric | None = None) -> MetricIndex:
        """Open a saved index with its descriptors memory-mapped. Give `metric` if it is one of your own."""
        directory = Path(path).expanduser()
        manifest, rows = saving.load(directory)
        index = cls(metric or manifest["metric"], rows.matrix.shape[1], manifest["factory"], recall=manifest["recall"])
        shortlist_file = saving.shortlist_file(directory, manifest["generation"])
        index._rows, index.shortlist = rows, cache.read(shortlist_file, manifest["generation"], index.metric)
        if index.shortlist and manifest["own_index"]:
            index._factory = index.shortlist.index
        elif not index.shortlist and shortlist_file.exists():
            logging.getLogger(__name__).warning(
                "%s is damaged or outdated; the next search rebuilds it.", shortlist_file
            )
        return index


class _Attached(MetricIndex):
    """Rows that are added are compared exactly, until `build` is told that the other index holds them too."""

    def build(self) -> None:
        from cbir_faiss.index.attached_shortlist import AttachedShortlist
        from cbir_faiss.index.calibration import calibrate

        with self._lock.writing():
            shortlist = AttachedShortlist(self.metric, self._factory, self._rows)
            shortlist.extend(self._rows.matrix)
            calibrate(shortlist, self._rows, self.recall)
            self.shortlist = shortlist
        if not shortlist.settings.efforts[10].breadth and not staleness.is_small(len(self)) and self.recall < 1:
            logging.getLogger(__name__).warning(
                "The attached index cannot reach a recall of %s, so every row is compared. Check that it holds "
                "`metric.embed` of these rows under these ids, or lower `recall`.",
                self.recall,
            )

    def _catch_up(self) -> None:
        pass

    def save(self, path: str | os.PathLike[str]) -> None:
        raise InvalidInputError("An attached index is yours to save. Attach it again after loading it, or pickle both.")

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"shortlist": self.shortlist and self.shortlist.settings, "_last_search": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        from cbir_faiss.index.attached_shortlist import AttachedShortlist

        vars(self).update(state)
        self.shortlist = AttachedShortlist(self.metric, self._factory, self._rows, state["shortlist"])


def _require_one_id_each(ids: np.ndarray, matrix: np.ndarray) -> None:
    if len(ids) != len(matrix):
        raise InvalidInputError(f"Got {len(ids)} ids for {len(matrix)} rows. Give one id per row.")
