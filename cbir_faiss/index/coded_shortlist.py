"""The default shortlist: a FAISS IVF fast-scan index over the codes of `codec`."""

import math
from collections.abc import Iterator
from typing import Any

import faiss
import numpy as np

from cbir_faiss.index import codec, inverted
from cbir_faiss.index.parallel import map_blocks, serial_blas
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
from cbir_faiss.kernels import kernel, read_only
from cbir_faiss.metrics import Metric

_BIAS_DIMS = codec.BIAS_CODES * codec.PAIR
_LEAST_VARIANCE = 0.0007  # a weaker axis costs more to scan than it saves in re-ranking
_MOST_DIMS = 384  # with ids and centroids, under 128 bytes a row at a million rows
_PCA_ROWS = 16_384
_ROWS_PER_LIST = 24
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
        self._routing = (mean, basis, mean @ basis, _paired_halves(self._codec.centroids), self._codec.list_biases)

    @classmethod
    def train(cls, metric: Metric, matrix: np.ndarray, live_rows: np.ndarray) -> "CodedShortlist":
        lists = list_count(len(live_rows))
        rows = training_rows(live_rows, _PCA_ROWS + _ROWS_PER_LIST * lists)
        embedded = metric.map_rows(read_only(matrix[rows[-_PCA_ROWS:]]))
        mean, axes, variances = codec.principal_axes(embedded)
        strong = int((variances > _LEAST_VARIANCE * variances.sum()).sum())
        dim = min(max(32, 16 * math.ceil(strong / 16)), _MOST_DIMS) if strong or not variances.any() else _MOST_DIMS
        basis = codec.balanced_basis(axes, variances, dim)

        def project(part: slice) -> np.ndarray:
            return (metric.map_rows(read_only(matrix[rows[part]])) - mean) @ basis

        with serial_blas():
            projected = np.concatenate(map_blocks(project, min(len(rows), _ROWS_PER_LIST * lists), _EMBED_ROWS))
            fitted = codec.train(mean, basis, projected, embedded[::-1], lists)

        quantizer = faiss.IndexFlatIP(dim + _BIAS_DIMS)
        quantizer.add(np.column_stack([fitted.centroids, fitted.list_biases, np.zeros((lists, _BIAS_DIMS - 1))]))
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
        return new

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
            routes, residuals = _route(self.metric.map_queries(queries), *self._routing)
        else:
            routes, residuals = known.routes, known.residuals
        extended, lists, list_scores = _choose(routes, self.widest, min(effort.breadth, self.widest))
        if known is None or known.rows.shape[1] < effort.length:
            found = inverted.scan(self.index, extended, lists, list_scores, effort.length, among)
        else:
            fresh = _without(lists, known.lists, self.widest)
            found = inverted.scan(self.index, extended, fresh, list_scores, effort.length, among)
            found = _merged(known.rows, known.scores, *found)
        return Proposal(*found, lists, residuals, routes)

    def breadths(self) -> Iterator[tuple[int, float]]:
        return ((probes, math.inf) for probes in ladder(4, self.index.nlist))

    def search_cost(self, breadth: int) -> float:
        return min(breadth, len(self._codec.list_biases)) * (self._row_cost * self.settings.covered + 250)


def _paired_halves(centroids: np.ndarray) -> np.ndarray:
    """(dim / 2, lists) words that each hold two bfloat16 coordinates, in the order that `_route` reads them."""
    bits = centroids.view(np.uint32)
    return np.ascontiguousarray((bits[:, 0::2] | bits[:, 1::2] >> 16).T)


@kernel
def _without(lists: np.ndarray, probed: np.ndarray, count: int) -> np.ndarray:
    """One query's lists, with −1, which FAISS skips, for those already probed."""
    is_probed, fresh = np.zeros(count, np.bool_), lists.copy()
    for home in probed[0]:
        is_probed[home] = True
    for place in range(lists.shape[1]):
        if is_probed[lists[0, place]]:
            fresh[0, place] = -1
    return fresh


@kernel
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


@kernel
def _route(
    embedded: np.ndarray,
    mean: np.ndarray,
    basis: np.ndarray,
    projected_mean: np.ndarray,
    centroids: np.ndarray,
    list_biases: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Each query as FAISS takes it, followed by its score for every list; and its residual as `Codec` has it."""
    u32, f32 = np.uint32, np.float32
    dim = basis.shape[1]
    routes = np.empty((len(embedded), dim + _BIAS_DIMS + len(list_biases)), f32)
    residuals = np.empty(len(embedded), f32)
    scale = f32(0)
    for feature in range(len(basis)):
        scale += basis[feature, 0] ** 2
    for number in range(len(embedded)):
        query = np.zeros(dim + _BIAS_DIMS, f32)
        for column in range(dim):
            query[column] = -projected_mean[column]
        for feature in range(len(basis)):
            value = embedded[number, feature]
            if value != 0:  # most colours are absent from most photos
                for column in range(dim):
                    query[column] += value * basis[feature, column]
        query[dim :: codec.PAIR] = 1

        scores = list_biases.copy()
        for pair in range(0, len(centroids), 2):
            a, b, c, d = query[2 * pair], query[2 * pair + 1], query[2 * pair + 2], query[2 * pair + 3]
            for home in range(len(scores)):
                ab, cd = centroids[pair, home], centroids[pair + 1, home]
                scores[home] += (
                    a * u32(ab & 0xFFFF0000).view(f32)
                    + b * u32(ab << 16).view(f32)
                    + c * u32(cd & 0xFFFF0000).view(f32)
                    + d * u32(cd << 16).view(f32)
                )
        for column in range(len(query)):
            routes[number, column] = query[column]
        best = scores[0]
        for home in range(len(scores)):
            routes[number, len(query) + home] = scores[home]
            best = max(best, scores[home])
        norm = f32(0)
        for feature in range(len(mean)):
            norm += (embedded[number, feature] - mean[feature]) ** 2
        residuals[number] = norm * scale - 2 * best
    return routes, residuals


@kernel
def _choose(routes: np.ndarray, list_count: int, probes: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each query as FAISS takes it, its best lists in order, and their scores."""
    lists = np.empty((len(routes), probes), np.int64)
    list_scores = np.empty((len(routes), probes), np.float32)
    for number in range(len(routes)):
        _take_best(routes[number, -list_count:].copy(), lists[number], list_scores[number])
        _sort_falling(lists[number], list_scores[number])
    return routes[:, :-list_count].copy(), lists, list_scores


@kernel
def _sort_falling(lists: np.ndarray, scores: np.ndarray) -> None:
    """Counting the better ones vectorises, and so beats a comparison sort for the few hundred lists of a search."""
    given_lists, given = lists.copy(), scores.copy()
    is_taken = np.zeros(len(given), np.bool_)
    for one in range(len(given)):
        place, score = np.int32(0), given[one]
        for other in range(len(given)):
            place = np.int32(place + (given[other] > score))
        while place < len(given) - 1 and is_taken[place]:
            place = np.int32(place + 1)
        is_taken[place], lists[place], scores[place] = True, given_lists[one], score


@kernel
def _take_best(scores: np.ndarray, lists: np.ndarray, list_scores: np.ndarray) -> None:
    """Fill `lists` with the highest-scoring ones. Bisecting on a count vectorises, where a heap would not."""
    low, high = scores[0], scores[0]
    for home in range(len(scores)):
        low, high = min(low, scores[home]), max(high, scores[home])
    for _ in range(24):
        middle = np.float32(0.5) * (low + high)
        above = np.int32(0)
        for home in range(len(scores)):
            above = np.int32(above + (scores[home] > middle))
        low, high = (middle, high) if above > len(lists) else (low, middle)
    filled = 0
    for tied in (False, True):
        for home in range(len(scores)):
            if filled < len(lists) and (low <= scores[home] <= high if tied else scores[home] > high):
                lists[filled], list_scores[filled] = home, scores[home]
                filled += 1
    lists[filled:], list_scores[filled:] = -1, 0
