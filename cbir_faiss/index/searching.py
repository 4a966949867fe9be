"""Approximate search: FAISS proposes, the true metric decides."""

import math

import numpy as np

from cbir_faiss.index.calibration import rerank_cost, scan_cost
from cbir_faiss.index.nearest import Nearest, scan, usable
from cbir_faiss.index.parallel import map_blocks
from cbir_faiss.index.rows import Rows, Selection
from cbir_faiss.index.shortlist import Effort, Shortlist

_BATCH_CANDIDATES = 2**19
_STEP = 3
_SELECTING_FROM = 1.25  # below it, a slightly longer list costs less than FAISS's look-ups in the selection


def search(
    shortlist: Shortlist, rows: Rows, queries: np.ndarray, k: int, among: Selection
) -> tuple[np.ndarray, np.ndarray]:
    """The search widens where removals or a filter thin the candidates out, and for a query far from all rows."""
    metric, settings, covered = shortlist.metric, shortlist.settings, shortlist.settings.covered
    thinning = max(covered, len(rows)) / max(among.count, 1)
    # The k nearest of one row in n lie where the n·k nearest of all rows do.
    length, breadth = settings.effort(k).length, settings.effort(round(k * thinning)).breadth
    selects = shortlist.takes_selections and thinning > _SELECTING_FROM
    skipped = 1 if selects else thinning
    nearest = Nearest(len(queries), k)

    def effort(factor: float) -> Effort:
        return Effort(math.ceil(breadth * factor), min(math.ceil(length * skipped * factor), covered))

    def is_dearer_than_scanning(factor: float) -> bool:
        cost = shortlist.search_cost(effort(factor).breadth) + effort(factor).length * rerank_cost(queries.shape[1])
        return not breadth or (thinning * factor > 1.5 and among.count * scan_cost(queries.shape[1]) < cost)

    def candidates(queries: np.ndarray, factor: float) -> np.ndarray:
        return shortlist.candidates(queries, effort(factor), among if selects else None)

    def measured(query: np.ndarray, proposed: np.ndarray, factor: float, most: int) -> tuple[np.ndarray, np.ndarray]:
        chosen, kept, offered = usable(proposed, among.mask, covered, most)
        if kept < max(k, 0.8 * min(most, most if selects else offered / skipped)):
            return again(query, _STEP * factor, most)
        return metric.measure(query, rows.matrix, chosen), chosen

    def again(query: np.ndarray, factor: float, most: int) -> tuple[np.ndarray, np.ndarray]:
        if is_dearer_than_scanning(factor):
            return metric.measure(query, rows.matrix, among.numbers), among.numbers
        return measured(query, candidates(query, factor)[0], factor, most)

    def search_for(part: slice) -> None:
        for number, proposed in enumerate(candidates(queries[part], 1), part.start):
            query = queries[number : number + 1]
            distances, chosen = measured(query, proposed, 1, length)
            if np.count_nonzero(distances <= settings.reach) < min(k, 10) and len(chosen) < among.count:
                distances, chosen = again(query, _STEP, _STEP * length)
            nearest.offer(number, distances, chosen, rows.ids)

    if is_dearer_than_scanning(1):
        return scan(metric, rows, queries, k, among, rows.ids)
    map_blocks(search_for, len(queries), max(1, min(256, _BATCH_CANDIDATES // effort(1).length)))
    return nearest.sorted()
