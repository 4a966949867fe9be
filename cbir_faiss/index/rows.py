"""The descriptors, their ids and which of them are live."""

import functools
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cbir_faiss.errors import InvalidInputError
from cbir_faiss.kernels import read_only

_UNSORTED_ROWS = 4096


def checked_ids(ids: ArrayLike) -> np.ndarray:
    given = np.atleast_1d(np.asarray(list(ids) if isinstance(ids, set | frozenset) else ids))
    if given.size and (given.ndim != 1 or given.dtype.kind not in "iu"):
        raise InvalidInputError(f"Ids have shape {given.shape} and type {given.dtype}. Give a list of integers.")
    return given.astype(np.int64, copy=False).ravel()


class Selection:
    """Some of an index's live rows. Making one costs a pass over all rows, so keep it for the next search."""

    def __init__(self, mask: np.ndarray, within: Selection | None, count: int | None = None) -> None:
        self.mask = read_only(mask)
        self.within = within
        """All the rows that were live when it was made."""
        self.count = int(np.count_nonzero(mask)) if count is None else count

    @functools.cached_property
    def numbers(self) -> np.ndarray:
        return self.mask.nonzero()[0].copy()

    @functools.cached_property
    def bitmap(self) -> np.ndarray:
        """As FAISS's `IDSelectorBitmap` reads it."""
        return np.packbits(self.mask, bitorder="little")


class Rows:
    """Rows are appended and marked dead, never changed, so a row's number is a stable FAISS label."""

    def __init__(self, matrix: np.ndarray, ids: np.ndarray, dead_rows: ArrayLike = ()) -> None:
        live = np.ones(len(ids), bool)
        live[checked_ids(dead_rows)] = False
        self.live_count = int(np.count_nonzero(live))
        self._buffers = [matrix, ids, live]
        self._expose(len(ids))
        self._sorted: tuple[int, np.ndarray, np.ndarray] = (0, ids[:0], ids[:0])
        self._next_id: int | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Rows, (self.matrix, self.ids, np.flatnonzero(~self.live)), {"_next_id": self.next_id}

    def _expose(self, count: int) -> None:
        self.matrix, self.ids, self.live = (read_only(buffer[:count]) for buffer in self._buffers)
        self.everything = Selection(self.live, None, self.live_count)
        self.derived: dict[object, np.ndarray] = {}
        """What searches have worked out for each row, by the function that did it."""

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def next_id(self) -> int:
        """One past the largest id ever added."""
        if self._next_id is None:
            self._next_id = int(self.ids.max(initial=-1)) + 1
        return self._next_id

    @next_id.setter
    def next_id(self, value: int) -> None:
        self._next_id = value

    def append(self, matrix: np.ndarray, ids: np.ndarray) -> None:
        start, stop = len(self), len(self) + len(ids)
        self.next_id = max(self.next_id, int(ids.max(initial=-1)) + 1)
        if stop > len(self._buffers[1]):
            capacity = max(stop, start * 3 // 2)
            grown = [np.empty((capacity, *buffer.shape[1:]), buffer.dtype) for buffer in self._buffers]
            for new, old in zip(grown, self._buffers, strict=True):
                new[:start] = old[:start]
            self._buffers = grown
        for buffer, values in zip(self._buffers, (matrix, ids, True), strict=True):
            buffer[start:stop] = values
        self.live_count += len(ids)
        self._expose(stop)

    def kill(self, rows: np.ndarray) -> None:
        self._buffers[2][rows] = False
        self.live_count -= len(rows)
        self._expose(len(self))

    def select(self, ids: np.ndarray) -> Selection:
        if 20 * len(ids) > len(self):
            return Selection(np.isin(self.ids, ids) & self.live, self.everything)
        found, mask = self.find(ids), np.zeros(len(self), bool)
        mask[found[found >= 0]] = True
        return Selection(mask, self.everything)

    def compacted(self) -> Rows:
        kept = Rows(self.matrix[self.live], self.ids[self.live])
        kept.next_id = self.next_id
        return kept

    def find(self, ids: np.ndarray) -> np.ndarray:
        """The live row of each id, or −1."""
        if len(self) - self._sorted[0] > _UNSORTED_ROWS:
            self._sorted = (len(self), *self._sort_from(0))
        sorted_count, *older = self._sorted
        found = np.full(len(ids), -1)
        for known, rows in (older, self._sort_from(sorted_count)):
            if len(known):
                places = known.searchsorted(ids).clip(max=len(known) - 1)
                hits = (known[places] == ids) & self.live[rows[places]]
                found[hits] = rows[places[hits]]
        return found

    def _sort_from(self, start: int) -> tuple[np.ndarray, np.ndarray]:
        rows = start + np.flatnonzero(self.live[start:])
        rows = rows[self.ids[rows].argsort(kind="stable")]
        return self.ids[rows], rows
