"""The default shortlist: a FAISS IVF fast-scan index over the codes of `codec`."""

import math
from collections.abc import Iterator
from typing import Any

import faiss
import numpy as np

from cbir_faiss.index import codec
from cbir_faiss.index.parallel import map_blocks, serial_blas
from cbir_faiss.index.rows import Selection
from cbir_faiss.index.shortlist import BYTE_COST, Effort, Settings, Shortlist, ladder, list_count, training_rows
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
        self._routing = (basis, mean @ basis, _paired_halves(self._codec.centroids), self._codec.list_biases)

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
        return {"mean": self._codec.mean, "basis": self._codec.basis}

    def extend(self, matrix: np.ndarray) -> None:
        for start in range(self.settings.covered, len(matrix), _ADD_ROWS):
            rows = matrix[start : start + _ADD_ROWS]
            # A fast-scan index corrupts its memory if it is given codes, so they go through a plain one.
            index = self.index
            plain = faiss.IndexIVFPQ(index.quantizer, index.d, index.nlist, index.M, 4, index.metric_type)
            plain.pq, plain.is_trained = index.pq, True
            plain.add_sa_codes(self._encode(rows), np.arange(start, start + len(rows)))
            index.merge_from(faiss.IndexIVFPQFastScan(plain), 0)
            self.settings.covered += len(rows)

    def _encode(self, rows: np.ndarray) -> np.ndarray:
        """FAISS's standalone form: the list number in as few little-endian bytes as hold it, then the code."""

        def encode(part: slice) -> np.ndarray:
            lists, codes = self._codec.encode(self.metric.map_rows(rows[part]))
            return np.hstack([lists.astype("<i8")[:, None].view(np.uint8)[:, : self.index.coarse_code_size()], codes])

        with serial_blas():
            return np.concatenate(map_blocks(encode, len(rows), _EMBED_ROWS))

    def candidates(self, queries: np.ndarray, effort: Effort, among: Selection | None = None) -> np.ndarray:
        probes = min(effort.breadth, len(self._codec.list_biases))
        extended, lists, list_scores = _route(self.metric.map_queries(queries), *self._routing, probes)
        scores = np.empty((len(queries), effort.length), np.float32)
        rows = np.empty(scores.shape, np.int64)
        parameters = faiss.SearchParametersIVF()
        parameters.nprobe = probes
        pointer = faiss.swig_ptr
        if among is not None:
            selector = faiss.IDSelectorBitmap(len(among.bitmap), pointer(among.bitmap))  # the parameters do not own it
            parameters.sel = selector
        # FAISS's Python wrapper takes no per-call parameters here, and searches must not share any.
        self.index.search_preassigned_c(
            len(queries),
            pointer(extended),
            effort.length,
            pointer(lists),
            pointer(list_scores),
            pointer(scores),
            pointer(rows),
            False,
            parameters,
        )
        return rows

    def breadths(self) -> Iterator[tuple[int, float]]:
        return ((probes, math.inf) for probes in ladder(4, self.index.nlist))

    def search_cost(self, breadth: int) -> float:
        return min(breadth, len(self._codec.list_biases)) * (self._row_cost * self.settings.covered + 250)


def _paired_halves(centroids: np.ndarray) -> np.ndarray:
    """(dim / 2, lists) words that each hold two bfloat16 coordinates, in the order that `_route` reads them."""
    bits = centroids.view(np.uint32)
    return np.ascontiguousarray((bits[:, 0::2] | bits[:, 1::2] >> 16).T)


@kernel
def _route(
    embedded: np.ndarray,
    basis: np.ndarray,
    projected_mean: np.ndarray,
    centroids: np.ndarray,
    list_biases: np.ndarray,
    probes: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each query as FAISS takes it, its best lists, and their scores."""
    u32, f32 = np.uint32, np.float32
    dim = basis.shape[1]
    extended = np.zeros((len(embedded), dim + _BIAS_DIMS), f32)
    lists = np.empty((len(embedded), probes), np.int64)
    list_scores = np.empty((len(embedded), probes), f32)
    for number in range(len(embedded)):
        query = extended[number]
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
        _take_best(scores, lists[number], list_scores[number])
    return extended, lists, list_scores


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
