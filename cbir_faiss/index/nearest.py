"""The k nearest by the true metric, with ties by id: among all rows, or among candidates."""

import itertools
from collections.abc import Iterator

import numpy as np

from cbir_faiss.index import bounds
from cbir_faiss.index.parallel import map_blocks
from cbir_faiss.index.rows import Rows, Selection
from cbir_faiss.kernels import brief_kernel, kernel
from cbir_faiss.metrics import Metric

QUERY_BLOCK = 16  # these queries stay in the first-level cache while each row is read once
_ROW_BLOCK = 16_384
_INFINITY_BITS = np.float32(np.inf).view(np.int32)  # kernels are compiled as if there were no infinite floats


class Nearest:
    """One bounded heap per query."""

    def __init__(self, queries: int, k: int) -> None:
        self._distances = np.empty((queries, k), np.float32)
        self._ids = np.empty((queries, k), np.int64)
        self._sizes = np.zeros(queries, np.int64)

    def offer(self, first_query: int, distances: np.ndarray, rows: np.ndarray, ids: np.ndarray) -> None:
        _offer(self._distances, self._ids, self._sizes, first_query, distances, rows, ids)

    def sorted(self) -> tuple[np.ndarray, np.ndarray]:
        """Distances and ids, nearest first. Missing results are id −1 at distance `inf`."""
        _sort(self._distances, self._ids, self._sizes)
        return self._distances, self._ids


def row_blocks(among: Selection) -> Iterator[np.ndarray]:
    return (among.numbers[start : start + _ROW_BLOCK] for start in range(0, among.count, _ROW_BLOCK))


def scan(
    metric: Metric, rows: Rows, queries: np.ndarray, k: int, among: Selection, labels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Exact search among the selected rows. Results carry `labels[row]`."""
    nearest = Nearest(len(queries), k)

    def scan_for(part: slice) -> None:
        for block in row_blocks(among):
            nearest.offer(part.start, metric.measure(queries[part], rows.matrix, block), block, labels)

    map_blocks(scan_for, len(queries), QUERY_BLOCK)
    return nearest.sorted()


def within(
    metric: Metric, rows: Rows, queries: np.ndarray, radius: float, among: Selection
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Exact range search: limits, distances and ids."""

    def scan_for(part: slice) -> list[tuple[np.ndarray, ...]]:
        found: list[tuple[np.ndarray, ...]] = []
        for block in row_blocks(among):
            distances = metric.measure(queries[part], rows.matrix, block)
            numbers, places = np.nonzero(distances < radius)
            found.append((part.start + numbers, distances[numbers, places], rows.ids[block[places]]))
        return found

    def bound_for(sketches: bounds.Sketches) -> Iterator[tuple[np.ndarray, ...]]:
        for number in range(len(queries)):
            distances, found = bounds.Bounded(metric, rows, sketches, queries[number : number + 1]).within(
                radius, among.mask
            )
            yield np.full(len(found), number), distances, rows.ids[found]

    nothing = np.empty(0, np.int64), np.empty(0, np.float32), np.empty(0, np.int64)
    sketches = among.count >= bounds.LEAST_ROWS and bounds.sketches_for(metric, rows, -(-len(queries) // QUERY_BLOCK))
    parts = [bound_for(sketches)] if sketches else map_blocks(scan_for, len(queries), QUERY_BLOCK)
    pieces = itertools.chain([nothing], *parts)
    numbers, distances, ids = map(np.concatenate, zip(*pieces, strict=True))
    order = np.lexsort((ids, distances, numbers))
    return numbers[order].searchsorted(np.arange(len(queries) + 1)), distances[order], ids[order]


@brief_kernel
def nearest_of(distances: np.ndarray, rows: np.ndarray, ids: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """What `Nearest` gives for one query and one offer."""
    best, best_ids, sizes = np.empty((1, k), np.float32), np.empty((1, k), np.int64), np.zeros(1, np.int64)
    _offer(best, best_ids, sizes, len(sizes) - 1, distances, rows, ids)
    _sort(best, best_ids, sizes)
    return best, best_ids


@brief_kernel
def admit(best: np.ndarray, best_ids: np.ndarray, distances: np.ndarray, rows: np.ndarray, ids: np.ndarray) -> None:
    """Offer further rows to k results of `nearest_of`, of which none is missing."""
    sizes = np.full(1, best.shape[1], np.int64)
    _heapify(best[0], best_ids[0], best.shape[1])
    _offer(best, best_ids, sizes, len(sizes) - 1, distances, rows, ids)
    _sort(best, best_ids, sizes)


@brief_kernel
def _offer(
    heap_distances: np.ndarray,
    heap_ids: np.ndarray,
    sizes: np.ndarray,
    first_query: int,
    distances: np.ndarray,
    rows: np.ndarray,
    ids: np.ndarray,
) -> None:
    k = heap_ids.shape[1]
    for offset in range(len(distances)):
        query = first_query + offset
        best, best_ids = heap_distances[query], heap_ids[query]
        for position in range(len(rows)):
            distance = distances[offset, position]
            if sizes[query] < k:
                best[sizes[query]], best_ids[sizes[query]] = distance, ids[rows[position]]
                sizes[query] += 1
                if sizes[query] == k:
                    _heapify(best, best_ids, k)
            elif distance < best[0] or (distance == best[0] and ids[rows[position]] < best_ids[0]):
                _sift_down(best, best_ids, k, 0, distance, ids[rows[position]])


@brief_kernel
def _sort(heap_distances: np.ndarray, heap_ids: np.ndarray, sizes: np.ndarray) -> None:
    for query in range(len(sizes)):
        best, best_ids, size = heap_distances[query], heap_ids[query], sizes[query]
        _heapify(best, best_ids, size)
        for last in range(size - 1, 0, -1):
            distance, label = best[last], best_ids[last]
            best[last], best_ids[last] = best[0], best_ids[0]
            _sift_down(best, best_ids, last, 0, distance, label)
        best.view(np.int32)[size:], best_ids[size:] = _INFINITY_BITS, -1


@kernel
def _heapify(distances: np.ndarray, ids: np.ndarray, size: int) -> None:
    for parent in range(size // 2 - 1, -1, -1):
        _sift_down(distances, ids, size, parent, distances[parent], ids[parent])


@kernel
def _sift_down(distances: np.ndarray, ids: np.ndarray, size: int, place: int, distance: float, label: int) -> None:
    while 2 * place + 1 < size:
        child = 2 * place + 1
        if child + 1 < size and (distances[child + 1], ids[child + 1]) > (distances[child], ids[child]):
            child += 1
        if (distances[child], ids[child]) <= (distance, label):
            break
        distances[place], ids[place] = distances[child], ids[child]
        place = child
    distances[place], ids[place] = distance, label
