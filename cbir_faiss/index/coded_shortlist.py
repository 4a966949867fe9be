"""The default shortlist: a FAISS IVF fast-scan index over the codes of `codec`."""

import functools
import math
from collections.abc import Iterator
from typing import Any

import faiss
import numpy as np

from cbir_faiss.index import codec, inverted, routing
from cbir_faiss.index.axes import principal_axes
from cbir_faiss.index.merging import merged
from cbir_faiss.index.parallel import map_blocks, serial_blas
from cbir_faiss.index.rows import Selection
from cbir_faiss.index.shortlist import (
    BYTE_COST,
    CONTENT_AT_ONCE,
    Effort,
    Proposal,
    Settings,
    Shortlist,
    ladder,
    training_rows,
)
from cbir_faiss.kernels import kernel, read_only
from cbir_faiss.metrics import Metric

_LEAST_VARIANCE = 0.0007  # a weaker axis costs more to scan than it saves in re-ranking
_MOST_DIMS = 384  # with ids and centres, about 160 bytes a row
_PCA_ROWS = 16_384
_ROWS_PER_LIST = 32
_LIST_SIZE, _LISTS_PER_ROOT, _FEWEST_LISTS, _MOST_LISTS = 80, 12, 128, 24_000
"""Visiting a list costs as much as scanning 30 rows, so shorter ones would save little. More take long to train."""
_IN_GIVEN_ORDER = 11
"""FAISS's default reorders the lists and packs the look-up table anew for each, which pays only for long lists."""
_EMBED_ROWS = 1024
_ADD_ROWS = 2**21


class CodedShortlist(Shortlist):
    takes_selections = takes_margins = True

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
        router = routing.Router(centres, groups, metric.outward_pull)
        self._codec = codec.Codec(
            mean, basis, router, words[: -codec.BIAS_CODES], words[-codec.BIAS_CODES :, :, 0], float(spill_limit)
        )
        self._forgone = metric.outward_pull * router.biases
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
        self,
        queries: np.ndarray,
        effort: Effort,
        among: Selection | None = None,
        known: Proposal | None = None,
        margin: float = 0.0,
    ) -> Proposal:
        entries = int(effort.length * (1 + codec.SPILLED))
        if known is not None and known.rows.shape[1] < entries:  # its lists may hold more than it was asked for
            known = None
        probed = routing.NO_LISTS if known is None else known.lists
        breadth = min(effort.breadth, self.widest) - probed.size
        if known is not None and breadth <= 0:
            return known
        points, lists, list_scores, breadths, residuals = _routes(
            self.metric.map_queries(queries), self._codec.projection, self._codec.router.table, self._addresses,
            self._forgone, breadth, margin, probed,
        )  # fmt: skip
        if known is None:
            found = merged(inverted.scan(self.index, points, lists, list_scores, entries, among))
            return Proposal(*found, lists, breadths.tolist(), residuals)
        # Later lists hold few of the best rows, and FAISS's time grows with the number that it keeps.
        found = merged(inverted.scan(self.index, points, lists, list_scores, entries // 2, among), known[:2])
        return Proposal(*found, np.concatenate([probed, lists], axis=1), [probed.size + breadth], known.residuals)

    def margin_for(self, queries: np.ndarray, breadths: np.ndarray) -> tuple[float, int]:
        points, breadths = self._codec.queries(self.metric.map_queries(queries))[0], breadths.clip(1, self.widest)
        margins = self._codec.router.margins(points, breadths.max())
        margin = float(np.quantile(margins[np.arange(len(points)), breadths - 1], CONTENT_AT_ONCE))
        return max(margin, 0.0), math.ceil(np.median((margins <= margin).sum(axis=1)))

    def breadths(self) -> Iterator[tuple[int, float]]:
        return ((probes, math.inf) for probes in ladder(4, self.index.nlist))

    def search_cost(self, breadth: int) -> float:
        return min(breadth, len(self._codec.router.centres)) * (self._row_cost * self.settings.covered + 250)


@kernel
def _routes(
    embedded: np.ndarray,
    projection: codec.Projection,
    table: routing.Table,
    addresses: np.ndarray,
    forgone: np.ndarray,
    breadth: int,
    margin: float,
    probed: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """All that comes before FAISS's scan, in one call: points, their lists with scores and counts, and residuals."""
    points, residuals = codec.projected_queries(embedded, projection)
    lists, scores, counts = routing.chosen(points, table, routing.QUERY_GROUPS, breadth, margin, probed)
    for number in range(len(points)):
        for rank in range(lists.shape[1]):  # the rows' codes count from their list's whole score
            scores[number, rank] += forgone[lists[number, min(rank, counts[number] - 1)]]
        residuals[number] -= 2 * scores[number, 0]
    if len(points) == 1:
        lists, scores = lists[:, : counts[0]].copy(), scores[:, : counts[0]].copy()
        inverted.announce(addresses, lists[0])
    return points, lists, scores, counts, residuals
