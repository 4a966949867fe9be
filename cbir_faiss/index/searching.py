"""Approximate search: FAISS proposes, the true metric decides."""

import math

import numpy as np

from cbir_faiss.index.calibration import rerank_cost, scan_cost
from cbir_faiss.index.parallel import map_blocks
from cbir_faiss.index.ranking import Nearest, scan, usable
from cbir_faiss.index.rows import Rows
from cbir_faiss.index.shortlist import Effort, Shortlist

_BATCH_CANDIDATES = 2**19
_STEP = 3


def search(
    shortlist: Shortlist, rows: Rows, queries: np.ndarray, k: int, allowed: np.ndarray, allowed_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The search widens where removals or a filter thin the candidates out, and for a query far from all rows."""
    metric, covered, needed = shortlist.metric, shortlist.settings.covered, shortlist.settings.effort(k)
    widening = max(covered, len(rows)) / max(allowed_count, 1)
    if not needed.breadth or (widening > 1 and _scanning_is_cheaper(needed, widening, allowed_count, rows)):
        return scan(metric, rows, queries, k, allowed, rows.ids)
    nearest = Nearest(len(queries), k)

    def widened(factor: float) -> Effort:
        return Effort(math.ceil(needed.breadth * factor), min(math.ceil(needed.length * factor), covered))

    def measured(
        query: np.ndarray, candidates: np.ndarray, factor: float, length: int
    ) -> tuple[np.ndarray, np.ndarray]:
        chosen, kept, proposed = usable(candidates, allowed, covered, length)
        if kept < max(k, 0.8 * min(length, proposed / widening)):
            return again(query, _STEP * factor, length)
        return metric.measure(query, rows.matrix, chosen), chosen

    def again(query: np.ndarray, factor: float, length: int) -> tuple[np.ndarray, np.ndarray]:
        if _scanning_is_cheaper(needed, factor, allowed_count, rows):
            everything = allowed.nonzero()[0].copy()
            return metric.measure(query, rows.matrix, everything), everything
        return measured(query, shortlist.candidates(query, widened(factor))[0], factor, length)

    def search_for(part: slice) -> None:
        for number, candidates in enumerate(shortlist.candidates(queries[part], widened(widening)), part.start):
            query = queries[number : number + 1]
            distances, chosen = measured(query, candidates, widening, needed.length)
            if np.count_nonzero(distances <= shortlist.settings.reach) < min(k, 10) and len(chosen) < allowed_count:
                distances, chosen = again(query, _STEP * widening, _STEP * needed.length)
            nearest.offer(number, distances, chosen, rows.ids)

    map_blocks(search_for, len(queries), max(1, min(256, _BATCH_CANDIDATES // widened(widening).length)))
    return nearest.sorted()


def _scanning_is_cheaper(needed: Effort, widening: float, allowed_count: int, rows: Rows) -> bool:
    dim = rows.matrix.shape[1]
    return widening > 1.5 and allowed_count * scan_cost(dim) < 2 * widening * needed.length * rerank_cost(dim)
