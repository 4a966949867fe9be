"""A shortlist from an index that someone else has filled, and that we only ever search."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import faiss
import numpy as np

from cbir_faiss.errors import InvalidInputError
from cbir_faiss.index.rows import Rows, Selection
from cbir_faiss.index.shortlist import BYTE_COST, Effort, Proposal, Settings, Shortlist, ladder
from cbir_faiss.metrics import Metric

_PER_LIST = 64
"""A search starts from about a hundred in breadth, which for inverted lists should mean two of them."""
_WIDEST = 4096


class AttachedShortlist(Shortlist):
    def __init__(self, metric: Metric, index: Any, rows: Rows, settings: Settings | None = None) -> None:
        super().__init__(
            metric, index, settings or Settings(type(index).__name__, metric.name, metric.embedding_version)
        )
        self._rows, width = rows, metric.embedded_dim(rows.matrix.shape[1])
        if not callable(getattr(index, "search", None)) or getattr(index, "d", width) != width:
            raise InvalidInputError(
                f"Give an index with FAISS's search(x, k), filled with `metric.embed` rows of width {width}."
            )
        self._core, self._wrap = _unwrapped(index)

    def _take_in(self, matrix: np.ndarray) -> np.ndarray:
        added, self.settings.covered = len(matrix) - self.settings.covered, len(matrix)
        return np.zeros(added)

    def _homes(self) -> np.ndarray:
        return np.empty((0, 2), np.int32)

    def propose(self, queries: np.ndarray, effort: Effort, among: Selection | None = None) -> Proposal:
        embedded, options = self.metric.map_queries(queries), {}
        if isinstance(self._core, faiss.IndexIVF):
            kind = (
                faiss.IVFPQSearchParameters if isinstance(self._core, faiss.IndexIVFPQ) else faiss.SearchParametersIVF
            )
            options["params"] = self._wrap(kind(nprobe=math.ceil(effort.breadth / _PER_LIST)))
        elif isinstance(self._core, faiss.IndexHNSW):
            options["params"] = self._wrap(faiss.SearchParametersHNSW(efSearch=effort.breadth))
        labels = np.asarray(self.index.search(embedded, effort.length, **options)[1], np.int64)
        rows = self._rows.find(labels.ravel()).reshape(labels.shape)
        rows[rows >= self.settings.covered] = -1  # those are compared anyway
        nothing = np.empty((len(queries), 0), np.int64)
        return Proposal(rows, nothing, nothing, effort.breadth, np.zeros(len(queries)), embedded)

    def breadths(self) -> Iterator[tuple[int, float]]:
        if isinstance(self._core, faiss.IndexIVF):
            return ((_PER_LIST * probes, math.inf) for probes in ladder(1, self._core.nlist))
        # Any other index looks as far as the number of results asked for makes it.
        return ((width, width) for width in (64, 128, 192, 256, 384, 512, 1024, 2048, _WIDEST))

    def search_cost(self, breadth: int) -> float:
        if isinstance(core := self._core, faiss.IndexIVF):
            return breadth / _PER_LIST * (BYTE_COST * core.code_size * core.ntotal / core.nlist + 1000)
        return 500.0 * breadth


def _unwrapped(index: Any) -> tuple[Any, Callable[[Any], Any]]:
    """The index that takes a breadth, and what gets search parameters through to it."""
    if isinstance(index, faiss.IndexPreTransform | faiss.IndexIDMap):
        return _unwrapped(faiss.downcast_index(index.index))
    if isinstance(index, faiss.IndexRefine):
        core, wrap = _unwrapped(faiss.downcast_index(index.base_index))
        return core, lambda inner: faiss.IndexRefineSearchParameters(
            k_factor=index.k_factor, base_index_params=wrap(inner)
        )
    return index, lambda parameters: parameters
