"""Which inverted lists a query should probe, and its score for each."""

import numpy as np

from cbir_faiss.index.axes import TOGETHER, add_columns
from cbir_faiss.index.codec import BIAS_CODES, PAIR, Codec
from cbir_faiss.kernels import brief_kernel, copy_into, kernel

BIAS_DIMS = BIAS_CODES * PAIR


class Router:
    """Lists are ranked by centroids that are rounded to bytes, since reading them is most of the work."""

    def __init__(self, codec: Codec) -> None:
        steps = np.abs(codec.centroids).max(axis=0).clip(1e-30) / 127
        rounded = np.ascontiguousarray(np.rint(codec.centroids / steps).T, np.int8)
        self._rough = (codec.mean, codec.basis, codec.mean @ codec.basis, rounded, steps, codec.list_biases)
        self._exact = (codec.centroids, codec.list_biases)

    def routes(self, embedded: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each query as FAISS takes it, followed by its rough score for every list; and its residual."""
        return _routes(embedded, *self._rough)

    def choose(self, routes: np.ndarray, probes: int, probed: np.ndarray) -> tuple[np.ndarray, ...]:
        """Each query as FAISS takes it; its best lists in order; and those after the `probed`, with exact scores."""
        return _choose(routes, *self._exact, probes, probed)


@kernel
def _routes(
    embedded: np.ndarray,
    mean: np.ndarray,
    basis: np.ndarray,
    projected_mean: np.ndarray,
    centroids: np.ndarray,
    steps: np.ndarray,
    list_biases: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    f32, dim = np.float32, basis.shape[1]
    routes = np.empty((len(embedded), dim + BIAS_DIMS + len(list_biases)), f32)
    residuals = np.empty(len(embedded), f32)
    scale = f32(0)
    for feature in range(len(basis)):
        scale += basis[feature, 0] ** 2
    for number in range(len(embedded)):
        query = np.zeros(dim + BIAS_DIMS, f32)
        for column in range(dim):
            query[column] = -projected_mean[column]
        for feature in range(len(basis)):
            value = embedded[number, feature]
            if value != 0:  # most colours are absent from most photos
                for column in range(dim):
                    query[column] += value * basis[feature, column]
        for code in range(BIAS_CODES):
            query[dim + PAIR * code] = 1

        scores = list_biases.copy()
        for first in range(0, dim, TOGETHER):
            add_columns(scores, query[first:], steps[first:], centroids[first:])
        copy_into(routes[number], query)
        copy_into(routes[number, len(query) :], scores)
        best = scores[0]
        for home in range(len(scores)):
            best = max(best, scores[home])
        norm = f32(0)
        for feature in range(len(mean)):
            norm += (embedded[number, feature] - mean[feature]) ** 2
        residuals[number] = norm * scale - 2 * best
    return routes, residuals


@brief_kernel
def _choose(
    routes: np.ndarray, centroids: np.ndarray, list_biases: np.ndarray, probes: int, probed: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    width, known = routes.shape[1] - len(list_biases), probed.shape[1]
    queries, lists = np.empty((len(routes), width), np.float32), np.empty((len(routes), probes), np.int64)
    fresh = np.empty((len(routes), probes - known), np.int64)
    exact = np.empty(fresh.shape, np.float32)
    for number in range(len(routes)):
        copy_into(queries[number], routes[number, :width])
        scores = routes[number, width:].copy()
        _take_best(scores, probed[number], fresh[number])
        copy_into(lists[number], probed[number])
        copy_into(lists[number, known:], fresh[number])
        for place in range(probes - known):
            home = fresh[number, place]
            total = list_biases[home]
            for column in range(centroids.shape[1]):
                total += queries[number, column] * centroids[home, column]
            exact[number, place] = total
    return queries, lists, fresh, exact


@kernel
def _take_best(scores: np.ndarray, probed: np.ndarray, lists: np.ndarray) -> None:
    """Fill `lists` with the best that were not probed, in order. Counting vectorises, where a heap would not."""
    low, high = scores[0], scores[0]
    for home in range(len(scores)):
        low, high = min(low, scores[home]), max(high, scores[home])
    for home in probed:
        scores[home] = -3e38
    for _ in range(24):
        middle = np.float32(0.5) * (low + high)
        above = _count_above(scores, middle)
        low, high = (middle, high) if above >= len(lists) else (low, middle)
        if len(lists) <= above <= len(lists) + 16:
            break
    homes, kept, count = np.empty(len(scores), np.int64), np.empty(len(scores), np.float32), 0
    for home in range(len(scores)):
        if scores[home] >= low:
            homes[count], kept[count] = home, scores[home]
            count += 1
    is_taken = np.zeros(count, np.bool_)
    for one in range(count):
        place = _count_above(kept[:count], kept[one])
        while is_taken[place]:
            place += 1
        is_taken[place] = True
        if place < len(lists):
            lists[place] = homes[one]


@kernel
def _count_above(scores: np.ndarray, level: np.float32) -> int:
    above = np.int32(0)
    for place in range(len(scores)):
        above = np.int32(above + (scores[place] > level))
    return int(above)
