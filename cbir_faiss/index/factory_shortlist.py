"""A shortlist from any L2 FAISS index over the metric's embedding."""

import math
import re
from collections.abc import Iterator
from typing import Any

import faiss
import numpy as np

from cbir_faiss.errors import InvalidInputError
from cbir_faiss.index import inverted
from cbir_faiss.index.rows import Selection
from cbir_faiss.index.shortlist import BYTE_COST, Effort, Proposal, Settings, Shortlist, ladder, training_rows
from cbir_faiss.kernels import read_only
from cbir_faiss.metrics import Metric

_ADD_ROWS = 65_536
_FIXED_GRAPHS = (faiss.IndexNSG, faiss.IndexNNDescent)
_GRAPHS = (faiss.IndexHNSW, *_FIXED_GRAPHS)
_FEWEST_GRAPH_ROWS = 1000
_DECODED = (faiss.IndexScalarQuantizer, faiss.IndexPQ)
"""Not every kind can be trusted with `sa_decode`: a fast-scan index that was read from a file crashes in it."""


class TrainingError(InvalidInputError):
    """FAISS cannot train this kind of index on these rows."""


def empty_index(factory: Any, dim: int) -> Any:
    """A new index from a factory string, or the user's own, checked."""
    if isinstance(factory, str):
        try:
            return faiss.index_factory(dim, factory)
        except RuntimeError as error:
            raise InvalidInputError(
                f"FAISS cannot make '{factory}' for {dim} dimensions: {_cause(error)}. "
                "Give a factory string such as 'HNSW32' or 'IVF1024,SQ8'."
            ) from error
    if not isinstance(factory, faiss.Index) or (factory.d, factory.ntotal, factory.metric_type) != (
        dim,
        0,
        faiss.METRIC_L2,
    ):
        raise InvalidInputError(
            f"Give a factory string, or an empty L2 faiss.Index of {dim} dimensions: the embedding's width."
        )
    return factory


def _cause(error: RuntimeError) -> str:
    return re.sub(r"^.* at \S+:\d+: ", "", str(error), flags=re.DOTALL).strip()


class FactoryShortlist(Shortlist):
    def __init__(self, metric: Metric, index: Any, settings: Settings) -> None:
        super().__init__(metric, index, settings)
        # Our re-ranking does what a refinement stage would, so the search starts below one.
        top = faiss.downcast_index(index)
        self._searched = faiss.downcast_index(top.base_index) if isinstance(top, faiss.IndexRefine) else top
        self._core, self._needs_ids, self._is_refined = self._searched, False, False
        self._transforms: list[Any] = []
        while isinstance(self._core, faiss.IndexPreTransform | faiss.IndexIDMap | faiss.IndexRefine):
            if isinstance(self._core, faiss.IndexPreTransform):
                self._transforms += [self._core.chain.at(step) for step in range(self._core.chain.size())]
            self._needs_ids |= isinstance(self._core, faiss.IndexIDMap)
            self._is_refined |= (refines := isinstance(self._core, faiss.IndexRefine))
            self._core = faiss.downcast_index(self._core.base_index if refines else self._core.index)

    @classmethod
    def train(cls, metric: Metric, matrix: np.ndarray, live_rows: np.ndarray, factory: Any) -> FactoryShortlist:
        if isinstance(factory, str):
            index, name = empty_index(factory, metric.embedded_dim(matrix.shape[1])), factory
        else:
            index, name = factory, type(factory).__name__
            index.reset()
        shortlist = cls(metric, index, Settings(name, metric.name, metric.embedding_version))
        if not shortlist.is_extensible and len(live_rows) < _FEWEST_GRAPH_ROWS:
            raise TrainingError(f"FAISS cannot build '{name}' on {len(live_rows)} rows. Choose another index.")
        if not index.is_trained:
            lists = shortlist._core.nlist if isinstance(shortlist._core, faiss.IndexIVF) else 0
            if lists:
                shortlist._core.cp.min_points_per_centroid = 1  # or FAISS prints a warning
            rows = training_rows(live_rows, max(32_768, 40 * lists))
            try:
                index.train(metric.map_rows(read_only(matrix[rows])))
            except RuntimeError as error:
                raise TrainingError(
                    f"FAISS cannot train '{name}' on {len(rows)} rows: {_cause(error)}. Choose a smaller index."
                ) from error
        return shortlist

    @property
    def knob(self) -> str | None:
        """FAISS's name for this index's breadth."""
        if isinstance(self._core, faiss.IndexIVF):
            return "nprobe"
        return "efSearch" if isinstance(self._core, faiss.IndexHNSW) else None

    @property
    def is_extensible(self) -> bool:
        return not isinstance(self._core, _FIXED_GRAPHS)

    def _take_in(self, matrix: np.ndarray) -> np.ndarray:
        start = self.settings.covered
        self.add(matrix, np.arange(start, len(matrix)))
        blocks = (matrix[first : first + _ADD_ROWS] for first in range(start, len(matrix), _ADD_ROWS))
        return np.concatenate([self._routed(self.metric.map_rows(block), 1)[2] for block in blocks])

    def _routed(self, embedded: np.ndarray, breadth: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Squared distances to the nearest lists, those lists, and each row's residual."""
        transformed = embedded
        for transform in self._transforms:
            transformed = transform.apply(transformed)
        residuals = self._lost(embedded, transformed)
        if not isinstance(self._core, faiss.IndexIVF):
            return np.empty((len(embedded), 0), np.float32), np.empty((len(embedded), 0), np.int64), residuals
        gaps, lists = self._core.quantizer.search(transformed, min(breadth, self.widest))
        return gaps, lists, residuals + gaps[:, 0]

    def _lost(self, embedded: np.ndarray, restored: np.ndarray) -> np.ndarray:
        """The squared error of a round trip through the codes and transforms, or 0 where FAISS cannot make one."""
        coder = faiss.downcast_index(self._core.storage) if isinstance(self._core, _GRAPHS) else self._core
        try:
            if isinstance(coder, _DECODED):
                restored = coder.sa_decode(coder.sa_encode(restored))
            for transform in reversed(self._transforms):
                restored = transform.reverse_transform(restored)
        except RuntimeError:
            restored = embedded
        lost = embedded - restored
        return np.einsum("ij,ij->i", lost, lost)

    def _homes(self) -> np.ndarray:
        return inverted.homes(self._core) if isinstance(self._core, faiss.IndexIVF) else np.empty((0, 2), np.int32)

    def add(self, matrix: np.ndarray, rows: np.ndarray, labels: np.ndarray | None = None) -> None:
        """Add `matrix[rows]`, labelled by `labels`, or else by row number."""
        step = _ADD_ROWS if self.is_extensible else max(len(rows), 1)
        for start in range(0, len(rows), step):
            part = slice(start, start + step)
            embedded = self.metric.map_rows(read_only(matrix[rows[part]]))
            if labels is not None or self._needs_ids:
                self.index.add_with_ids(embedded, (rows if labels is None else labels)[part])
            else:
                self.index.add(embedded)
            self.settings.covered += len(embedded)

    def propose(self, queries: np.ndarray, effort: Effort, among: Selection | None = None) -> Proposal:
        embedded = self.metric.map_queries(queries)
        gaps, lists, residuals = self._routed(embedded, effort.breadth)
        if isinstance(self._searched, faiss.IndexIVFFlat):  # the lists need not be chosen twice
            found = inverted.scan(self._core, embedded, lists, gaps, effort.length)
            return Proposal(*found, lists, effort.breadth, residuals, embedded)
        # A fixed graph's search is as wide as the list asked for, and never ends if that outnumbers its rows.
        asked = effort.length if self.is_extensible else min(max(effort), self._core.ntotal)
        parameters = self._parameters(effort.breadth)
        if self._is_refined and parameters:
            parameters = faiss.IndexRefineSearchParameters(base_index_params=parameters)
        scores, rows = self._searched.search(embedded, asked, params=parameters)
        found = np.ascontiguousarray(rows[:, : effort.length]), scores[:, : effort.length]
        return Proposal(*found, lists, effort.breadth, residuals, embedded)

    def _parameters(self, breadth: int) -> Any:
        if isinstance(self._core, faiss.IndexIVF):
            kind = (
                faiss.IVFPQSearchParameters if isinstance(self._core, faiss.IndexIVFPQ) else faiss.SearchParametersIVF
            )
            return kind(nprobe=min(breadth, self._core.nlist))
        return faiss.SearchParametersHNSW(efSearch=breadth) if isinstance(self._core, faiss.IndexHNSW) else None

    def breadths(self) -> Iterator[tuple[int, float]]:
        if isinstance(self._core, faiss.IndexIVF):
            return ((probes, math.inf) for probes in ladder(1, self._core.nlist))
        if isinstance(self._core, _GRAPHS):
            # The graph search widens to the number of results asked for, which would hide a narrow breadth.
            return ((width, width) for width in ladder(16, 4096))
        return iter([(1, math.inf)])

    def search_cost(self, breadth: int) -> float:
        core = self._core
        if isinstance(core, faiss.IndexIVF):
            return min(breadth, core.nlist) * (BYTE_COST * core.code_size * core.ntotal / core.nlist + 1000)
        return 10.0 * breadth * core.d if isinstance(core, _GRAPHS) else 0.0
