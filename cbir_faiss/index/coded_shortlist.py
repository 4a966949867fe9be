"""The default shortlist: a FAISS IVF fast-scan index over the codes of `codec`."""

import functools
import math
from collections.abc import Iterator
from typing import Any

import faiss
import numpy as np

from cbir_faiss.index import codec, inverted
from cbir_faiss.index.axes import principal_axes
from cbir_faiss.index.merging import merged
from cbir_faiss.index.parallel import map_blocks, serial_blas
from cbir_faiss.index.routing import Router
from cbir_faiss.index.rows import Selection
from cbir_faiss.index.shortlist import (
    BYTE_COST,
    Effort,
    Proposal,
    Settings,
    Shortlist,
    ladder,
    training_rows,
)
from cbir_faiss.kernels import read_only
from cbir_faiss.metrics import Metric

_LEAST_VARIANCE = 0.0007  # a weaker axis costs more to scan than it saves in re-ranking
_MOST_DIMS = 384  # with ids and centres, about 160 bytes a row
_PCA_ROWS = 16_384
_ROWS_PER_LIST = 32
_LIST_SIZE, _LISTS_PER_ROOT, _FEWEST_LISTS, _MOST_LISTS = 80, 12, 128, 24_000
"""Visiting a list costs as much as scanning 30 rows, so shorter ones would save little. More take long to train."""
_RANKED_AHEAD, _FEWEST_RANKED = 3, 192
"""So many times the lists to probe are put in order, since ranking more of them costs less than ranking twice."""
_IN_GIVEN_ORDER = 11
"""FAISS's default reorders the lists and packs the look-up table anew for each, which pays only for long lists."""
_EMBED_ROWS = 1024
_ADD_ROWS = 2**21


class CodedShortlist(Shortlist):
    takes_selections = True

    def __init__(
        self,
        metric: Metric,
        index: Any,
        settings: Settings,
        mean: np.ndarray,
        basis: np.ndarray,
        groups: np.ndarray | None = None,
        spill_limit: np.ndarray | float = 0.0,
    ) -> None:
        super().__init__(metric, index, settings)
        centres = np.ascontiguousarray(index.quantizer.reconstruct_n(0, index.nlist)[:, : basis.shape[1]])
        words = faiss.vector_to_array(index.pq.centroids).reshape(-1, codec.WORDS, codec.PAIR)
        router = Router(centres, groups)
        self._codec = codec.Codec(
            mean, basis, router, words[: -codec.BIAS_CODES], words[-codec.BIAS_CODES :, :, 0], float(spill_limit)
        )
        self._row_cost = (1 + codec.SPILLED) * BYTE_COST * index.code_size / index.nlist
        index.implem = _IN_GIVEN_ORDER

    @classmethod
    def train(cls, metric: Metric, matrix: np.ndarray, live_rows: np.ndarray) -> CodedShortlist:
        count = len(live_rows)
        lists = min(max(count // _LIST_SIZE, _FEWEST_LISTS), _LISTS_PER_ROOT * math.isqrt(count), _MOST_LISTS)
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

        quantizer, router = faiss.IndexFlatIP(dim + codec.BIAS_DIMS), fitted.router
        quantizer.add(np.pad(np.column_stack([router.centres, router.biases]), [(0, 0), (0, codec.BIAS_DIMS - 1)]))
        bias_words = np.stack([fitted.bias_levels, np.zeros_like(fitted.bias_levels)], axis=2)
        words = np.concatenate([fitted.codebook, bias_words])
        index = faiss.IndexIVFPQFastScan(quantizer, quantizer.d, lists, len(words), 4, faiss.METRIC_INNER_PRODUCT)
        faiss.copy_array_to_vector(words.ravel(), index.pq.centroids)
        index.by_residual = index.is_trained = True
        settings = Settings(f"PCA{dim},IVF{lists},PQ{len(words)}x4fsr", metric.name, metric.embedding_version)
        return cls(metric, index, settings, mean, basis, router.groups, fitted.spill_limit)

    def arrays(self) -> dict[str, np.ndarray]:
        return super().arrays() | {
            "mean": self._codec.mean,
            "basis": self._codec.basis,
            "groups": self._codec.router.groups,
            "spill_limit": np.array(self._codec.spill_limit),
        }

    def _take_in(self, matrix: np.ndarray) -> np.ndarray:
        residuals = np.empty(len(matrix), np.float32)
        new = residuals[self.settings.covered :]
        for start in range(self.settings.covered, len(matrix), _ADD_ROWS):
            rows = matrix[start : start + _ADD_ROWS]
            # A fast-scan index corrupts its memory if it is given codes, so they go through a plain one.
            index = self.index
            plain = faiss.IndexIVFPQ(index.quantizer, index.d, index.nlist, index.M, 4, index.metric_type)
            plain.pq, plain.is_trained = index.pq, True
            codes, numbers = self._encode(rows, residuals[start:])
            plain.add_sa_codes(codes, start + numbers)
            index.merge_from(faiss.IndexIVFPQFastScan(plain), 0)
            self.settings.covered += len(rows)
        self.__dict__.pop("_addresses", None)
        return new

    @functools.cached_property
    def _addresses(self) -> np.ndarray:
        return inverted.addresses(self.index)

    def _homes(self) -> np.ndarray:
        return inverted.homes(self.index)

    def _encode(self, rows: np.ndarray, residuals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Entries and their rows. An entry is its list in as few little-endian bytes as hold it, then its code."""

        def encode(part: slice) -> tuple[np.ndarray, np.ndarray]:
            numbers, lists, codes, residuals[part] = self._codec.encode(self.metric.map_rows(rows[part]))
            homes = lists.astype("<i8")[:, None].view(np.uint8)[:, : self.index.coarse_code_size()]
            return np.hstack([homes, codes]), part.start + numbers

        with serial_blas():
            codes, numbers = zip(*map_blocks(encode, len(rows), _EMBED_ROWS), strict=True)
        return np.concatenate(codes), np.concatenate(numbers)

    def propose(
        self, queries: np.ndarray, effort: Effort, among: Selection | None = None, known: Proposal | None = None
    ) -> Proposal:
        breadth, entries = min(effort.breadth, self.widest), int(effort.length * (1 + codec.SPILLED))
        ranked = min(max(_RANKED_AHEAD * breadth, _FEWEST_RANKED), self.widest)
        if known is None:
            points, norms = self._codec.queries(self.metric.map_queries(queries))
            lists, scores = self._codec.router.choose(points, ranked)
            residuals, probed = norms - 2 * scores[:, 0], 0
        else:
            (points, scores), lists, residuals, probed = known.routes, known.lists, known.residuals, known.probed
            if breadth > lists.shape[1]:
                more = self._codec.router.choose(points, ranked - lists.shape[1], lists)
                lists, scores = np.concatenate([lists, more[0]], axis=1), np.concatenate([scores, more[1]], axis=1)
            if known.rows.shape[1] < entries:
                probed = 0
            elif breadth <= probed:
                return known
        fresh = lists[:, probed:breadth], scores[:, probed:breadth]
        if len(queries) == 1:
            inverted.announce(self._addresses, fresh[0])
        # Later lists hold few of the best rows, and FAISS's time grows with the number that it keeps.
        found = inverted.scan(self.index, points, *fresh, entries // 2 if probed else entries, among)
        found = merged(found, (known.rows, known.scores) if known and probed else None)
        return Proposal(*found, lists, residuals, (points, scores), breadth)

    def breadths(self) -> Iterator[tuple[int, float]]:
        return ((probes, math.inf) for probes in ladder(4, self.index.nlist))

    def search_cost(self, breadth: int) -> float:
        return min(breadth, len(self._codec.router.centres)) * (self._row_cost * self.settings.covered + 250)
