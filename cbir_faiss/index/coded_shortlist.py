"""The default shortlist: a FAISS IVF fast-scan index over the codes of `codec`."""

import functools
import math
from collections.abc import Iterator
from typing import Any

import faiss
import numpy as np

from cbir_faiss.index import codec, inverted
from cbir_faiss.index.axes import principal_axes
from cbir_faiss.index.parallel import map_blocks, serial_blas
from cbir_faiss.index.routing import BIAS_DIMS, Router
from cbir_faiss.index.rows import Selection
from cbir_faiss.index.shortlist import (
    BYTE_COST,
    Effort,
    Proposal,
    Settings,
    Shortlist,
    ladder,
    list_count,
    training_rows,
)
from cbir_faiss.kernels import brief_kernel, read_only
from cbir_faiss.metrics import Metric

_LEAST_VARIANCE = 0.0007  # a weaker axis costs more to scan than it saves in re-ranking
_MOST_DIMS = 384  # with ids and centroids, under 128 bytes a row at a million rows
_PCA_ROWS = 16_384
_ROWS_PER_LIST = 24
_FINE_LISTS, _FINE_FROM = 4, 300_000
"""Once the codes outgrow the processor's cache, scanning fewer of them is worth a longer build."""
_EMBED_ROWS = 1024
_ADD_ROWS = 2**21


class CodedShortlist(Shortlist):
    takes_selections = True

    def __init__(self, metric: Metric, index: Any, settings: Settings, mean: np.ndarray, basis: np.ndarray) -> None:
        super().__init__(metric, index, settings)
        dim = basis.shape[1]
        centroids = index.quantizer.reconstruct_n(0, index.nlist)
        words = faiss.vector_to_array(index.pq.centroids).reshape(-1, codec.WORDS, codec.PAIR)
        self._codec = codec.Codec(
            mean,
            basis,
            np.ascontiguousarray(centroids[:, :dim]),
            words[: -codec.BIAS_CODES],
            np.ascontiguousarray(centroids[:, dim]),
            words[-codec.BIAS_CODES :, :, 0],
        )
        self._row_cost = BYTE_COST * index.code_size / index.nlist
        self._router = Router(self._codec)

    @classmethod
    def train(cls, metric: Metric, matrix: np.ndarray, live_rows: np.ndarray) -> "CodedShortlist":
        lists = list_count(len(live_rows), _FINE_LISTS if len(live_rows) >= _FINE_FROM else 2)
        rows = training_rows(live_rows, _PCA_ROWS + _ROWS_PER_LIST * lists)
        embedded = metric.map_rows(read_only(matrix[rows[-_PCA_ROWS:]]))
        mean, axes, variances = principal_axes(embedded)
        strong = int((variances > _LEAST_VARIANCE * variances.sum()).sum())
        dim = min(max(32, 16 * math.ceil(strong / 16)), _MOST_DIMS) if strong or not variances.any() else _MOST_DIMS
        basis = codec.balanced_basis(axes, variances, dim)

        def project(part: slice) -> np.ndarray:
            return (metric.map_rows(read_only(matrix[rows[part]])) - mean) @ basis

        with serial_blas():
            projected = np.concatenate(map_blocks(project, min(len(rows), _ROWS_PER_LIST * lists), _EMBED_ROWS))
            fitted = codec.train(mean, basis, projected, embedded[::-1], lists)

        quantizer = faiss.IndexFlatIP(dim + BIAS_DIMS)
        quantizer.add(np.column_stack([fitted.centroids, fitted.list_biases, np.zeros((lists, BIAS_DIMS - 1))]))
        bias_words = np.stack([fitted.bias_levels, np.zeros_like(fitted.bias_levels)], axis=2)
        words = np.concatenate([fitted.codebook, bias_words])
        index = faiss.IndexIVFPQFastScan(quantizer, quantizer.d, lists, len(words), 4, faiss.METRIC_INNER_PRODUCT)
        faiss.copy_array_to_vector(words.ravel(), index.pq.centroids)
        index.by_residual = index.is_trained = True
        settings = Settings(f"PCA{dim},IVF{lists},PQ{len(words)}x4fsr", metric.name, metric.embedding_version)
        return cls(metric, index, settings, mean, basis)

    def arrays(self) -> dict[str, np.ndarray]:
        return super().arrays() | {"mean": self._codec.mean, "basis": self._codec.basis}

    def _take_in(self, matrix: np.ndarray) -> np.ndarray:
        residuals = np.empty(len(matrix), np.float32)
        new = residuals[self.settings.covered :]
        for start in range(self.settings.covered, len(matrix), _ADD_ROWS):
            rows = matrix[start : start + _ADD_ROWS]
            # A fast-scan index corrupts its memory if it is given codes, so they go through a plain one.
            index = self.index
            plain = faiss.IndexIVFPQ(index.quantizer, index.d, index.nlist, index.M, 4, index.metric_type)
            plain.pq, plain.is_trained = index.pq, True
            plain.add_sa_codes(self._encode(rows, residuals[start:]), np.arange(start, start + len(rows)))
            index.merge_from(faiss.IndexIVFPQFastScan(plain), 0)
            self.settings.covered += len(rows)
        self.__dict__.pop("_addresses", None)
        return new

    @functools.cached_property
    def _addresses(self) -> np.ndarray:
        return inverted.addresses(self.index)

    def _homes(self) -> np.ndarray:
        return inverted.homes(self.index)

    def _encode(self, rows: np.ndarray, residuals: np.ndarray) -> np.ndarray:
        """FAISS's standalone form: the list number in as few little-endian bytes as hold it, then the code."""

        def encode(part: slice) -> np.ndarray:
            lists, codes, residuals[part] = self._codec.encode(self.metric.map_rows(rows[part]))
            return np.hstack([lists.astype("<i8")[:, None].view(np.uint8)[:, : self.index.coarse_code_size()], codes])

        with serial_blas():
            return np.concatenate(map_blocks(encode, len(rows), _EMBED_ROWS))

    def propose(
        self, queries: np.ndarray, effort: Effort, among: Selection | None = None, known: Proposal | None = None
    ) -> Proposal:
        if known is None:
            routes, residuals = self._router.routes(self.metric.map_queries(queries))
        else:
            routes, residuals = known.routes, known.residuals
        earlier = known if known is not None and known.rows.shape[1] >= effort.length else None
        probed = earlier.lists if earlier else np.empty((len(queries), 0), np.int64)
        extended, lists, fresh, scores = self._router.choose(routes, min(effort.breadth, self.widest), probed)
        if earlier and not fresh.size:
            return earlier
        if len(queries) == 1:
            inverted.announce(self._addresses, fresh[0])
        found = inverted.scan(self.index, extended, fresh, scores, effort.length, among)
        if earlier:
            found = _merged(earlier.rows, earlier.scores, *found)
        return Proposal(*found, lists, residuals, routes)

    def breadths(self) -> Iterator[tuple[int, float]]:
        return ((probes, math.inf) for probes in ladder(4, self.index.nlist))

    def search_cost(self, breadth: int) -> float:
        return min(breadth, len(self._codec.list_biases)) * (self._row_cost * self.settings.covered + 250)


@brief_kernel
def _merged(
    rows: np.ndarray, scores: np.ndarray, other_rows: np.ndarray, other_scores: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The better half of two rankings for one query."""
    best_rows, best_scores = np.empty_like(other_rows), np.empty_like(other_scores)
    one = other = 0
    for place in range(other_rows.shape[1]):
        if other_rows[0, other] < 0 or (rows[0, one] >= 0 and scores[0, one] >= other_scores[0, other]):
            best_rows[0, place], best_scores[0, place] = rows[0, one], scores[0, one]
            one += 1
        else:
            best_rows[0, place], best_scores[0, place] = other_rows[0, other], other_scores[0, other]
            other += 1
    return best_rows, best_scores
