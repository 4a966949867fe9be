"""The default shortlist: a FAISS IVF fast-scan index over the codes of `codec`."""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import faiss
import numpy as np

from cbir_faiss.index import codec, inverted, routing
from cbir_faiss.index.axes import principal_axes
from cbir_faiss.index.candidates import merged
from cbir_faiss.index.parallel import map_blocks, serial_blas
from cbir_faiss.index.rows import Selection
from cbir_faiss.index.shortlist import (
    BYTE_COST,
    CONTENT_AT_ONCE,
    Effort,
    Opening,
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
_RANKED_FOR = 0.95
"""A margin is found from as many lists as this share of the queries need, since a few may need them all."""
_CACHED_BYTES = 2**21
"""So few codes stay in the processor's cache, where announcing them costs more than it saves."""
_EMBED_ROWS = 1024
_ADD_ROWS = 2**21


class CodedShortlist(Shortlist):
    takes_selections = adapts = True

    def __init__(
        self,
        metric: Metric,
        index: Any,
        settings: Settings,
        mean: np.ndarray,
        basis: np.ndarray,
        groups: np.ndarray | None = None,
        spill_limit: np.ndarray | float = 0.0,
        alignment: np.ndarray | float = codec.USUAL_ALIGNMENT,
    ) -> None:
        super().__init__(metric, index, settings)
        centres = np.ascontiguousarray(index.quantizer.reconstruct_n(0, index.nlist)[:, : basis.shape[1]])
        words = faiss.vector_to_array(index.pq.centroids).reshape(-1, codec.WORDS, codec.PAIR)
        router = routing.Router(centres, groups, metric.outward_pull)
        codebook, bias_levels = words[: -codec.BIAS_CODES], words[-codec.BIAS_CODES :, :, 0]
        self._codec = codec.Codec(mean, basis, router, codebook, bias_levels, float(spill_limit), float(alignment))
        self._row_cost = (1 + codec.SPILLED) * BYTE_COST * index.code_size / index.nlist
        self.gap_scale, index.implem = self._codec.scale, _IN_GIVEN_ORDER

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
            fitted = codec.train(mean, basis, projected, embedded[::-1], lists, metric.outward_pull)

        quantizer, router = faiss.IndexFlatIP(dim + codec.BIAS_DIMS), fitted.router
        quantizer.add(np.pad(np.column_stack([router.centres, router.biases]), [(0, 0), (0, codec.BIAS_DIMS - 1)]))
        bias_words = np.stack([fitted.bias_levels, np.zeros_like(fitted.bias_levels)], axis=2)
        words = np.concatenate([fitted.codebook, bias_words])
        index = faiss.IndexIVFPQFastScan(quantizer, quantizer.d, lists, len(words), 4, faiss.METRIC_INNER_PRODUCT)
        faiss.copy_array_to_vector(words.ravel(), index.pq.centroids)
        index.by_residual = index.is_trained = True
        settings = Settings(f"PCA{dim},IVF{lists},PQ{len(words)}x4fsr", metric.name, metric.embedding_version)
        return cls(metric, index, settings, mean, basis, router.groups, fitted.spill_limit, fitted.alignment)

    def arrays(self) -> dict[str, np.ndarray]:
        return super().arrays() | {
            "mean": self._codec.mean,
            "basis": self._codec.basis,
            "groups": self._codec.router.groups,
            "spill_limit": np.array(self._codec.spill_limit),
            "alignment": np.array(self._codec.alignment),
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
        is_cached = self.index.ntotal * self.index.code_size < _CACHED_BYTES
        return np.empty((0, 4), np.int64) if is_cached else inverted.addresses(self.index)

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

    def propose(self, queries: np.ndarray, effort: Effort, among: Selection | None = None) -> Proposal:
        return self._scanned(self._routed(queries, (effort.breadth, 0.0, routing.NO_TIERS)), effort.length, among)

    def open(self, queries: np.ndarray, opening: Opening, among: Selection | None) -> list[Proposal]:
        (breadth, length), margin, tiers, (limit, longer) = opening
        routes = self._routed(queries, (breadth, margin, tiers))
        if len(queries) == 1:
            return [self._scanned(routes, longer if routes[-1].item() >= limit else length, among)]
        lengths, proposals = np.where(routes[-1] >= np.float64(limit), longer, length), dict[int, Proposal]()
        for own in set(lengths.tolist()):
            numbers = np.flatnonzero(lengths == own)
            found = self._scanned([part[numbers] for part in routes], own, among)
            proposals.update(zip(numbers.tolist(), found.each(), strict=True))
        return [proposals[number] for number in range(len(queries))]

    def _routed(self, queries: np.ndarray, wanted: routing.Wanted) -> Sequence[np.ndarray]:
        embedded = self.metric.map_queries(queries)
        return _routes(embedded, self._codec.projection, self._codec.router.table, self._addresses, wanted)

    def _scanned(self, routes: Sequence[np.ndarray], length: int, among: Selection | None) -> Proposal:
        points, lists, list_scores, residuals = routes
        rows, scores = inverted.scan(self.index, points, lists, list_scores, _entries(length), among)
        return Proposal(rows, scores, lists, lists.shape[1], residuals, points)

    def widen(self, query: np.ndarray, known: Proposal, effort: Effort, among: Selection | None) -> Proposal:
        entries, more = _entries(effort.length), min(effort.breadth, self.widest) - known.breadth
        if known.rows.shape[1] < entries:  # its lists may hold more than it was asked for
            lists, scores = self._further(known, known.breadth + more, routing.NO_LISTS)
            found = inverted.scan(self.index, known.points, lists, scores, entries, among)
        elif more > 0:
            lists, scores = self._further(known, more, known.lists[0])
            # Later lists hold few of the best rows, and FAISS's time grows with the number that it keeps.
            later = inverted.scan(self.index, known.points, lists, scores, entries // 2, among)
            found, lists = merged(known.rows, known.scores, *later), np.concatenate([known.lists, lists], axis=1)
        else:
            return known
        return Proposal(*found, lists, lists.shape[1], known.residuals, known.points)

    def _further(self, known: Proposal, count: int, probed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        wanted = count, 0.0, routing.NO_TIERS
        point = known.points[0, : -codec.BIAS_DIMS]
        lists, scores, _ = routing.chosen(point, 0.0, self._codec.router.table, routing.QUERY_GROUPS, wanted, probed)
        inverted.announce(self._addresses, lists)
        return lists[None], scores[None]

    def margin_for(self, queries: np.ndarray, breadths: np.ndarray) -> tuple[float, int]:
        points, norms = codec.projected_queries(self.metric.map_queries(queries), self._codec.projection)
        breadths, router = breadths.clip(1, self.widest), self._codec.router
        most = int(np.quantile(breadths, _RANKED_FOR))
        margins = np.array(
            [router.margins(*one, most) for one in zip(points[:, : -codec.BIAS_DIMS], norms.tolist(), strict=True)]
        )
        margin = float(np.quantile(margins[np.arange(len(points)), breadths.clip(max=most) - 1], CONTENT_AT_ONCE))
        return max(margin, 0.0), math.ceil(np.median((margins <= margin).sum(axis=1)))

    def breadths(self) -> Iterator[tuple[int, float]]:
        return ((probes, math.inf) for probes in ladder(4, self.index.nlist))

    def search_cost(self, breadth: int) -> float:
        return min(breadth, len(self._codec.router.centres)) * (self._row_cost * self.settings.covered + 250)


def _entries(length: int) -> int:
    """A row may stand in two lists, so FAISS must keep more than the candidates wanted."""
    return int(length * (1 + codec.SPILLED))


@kernel
def _routes(
    embedded: np.ndarray,
    projection: codec.Projection,
    table: routing.Table,
    addresses: np.ndarray,
    wanted: routing.Wanted,
) -> tuple[np.ndarray, ...]:
    """All that comes before FAISS's scan: points; their lists, padded with −1, and their scores; and residuals."""
    points, residuals = codec.projected_queries(embedded, projection)
    routes, widest = [], 0
    for number in range(len(points)):
        point, opened, known = points[number, : -codec.BIAS_DIMS], int(routing.QUERY_GROUPS), np.empty(0, np.int64)
        own_lists, own_scores, residual = routing.chosen(point, float(residuals[number]), table, opened, wanted, known)
        residuals[number] = residual
        routes.append((own_lists, own_scores))
        widest = max(widest, len(own_lists))
    lists, scores = np.empty((len(points), widest), np.int64), np.empty((len(points), widest), np.float32)
    for number, (own_lists, own_scores) in enumerate(routes):
        for rank in range(widest):  # FAISS scales its table by all the scores, so the padding repeats one
            last = min(rank, len(own_lists) - 1)
            lists[number, rank], scores[number, rank] = own_lists[rank] if rank == last else -1, own_scores[last]
    if len(points) == 1:
        inverted.announce(addresses, lists[0])
    return points, lists, scores, residuals
