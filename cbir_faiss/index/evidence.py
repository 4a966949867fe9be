"""What a query's re-ranked candidates say about the rows that were not proposed.

If FAISS's estimates suit a query, its truly nearest candidates stand early in the shortlist and come from the first
lists. The later they stand, the more of their like lie beyond the end.
"""

import numpy as np

from cbir_faiss.index.levels import level_of
from cbir_faiss.kernels import brief_kernel
from cbir_faiss.metrics.prefetch import prefetch

_LIKELY_WITNESSES = 128


@brief_kernel
def usable(candidates: np.ndarray, allowed: np.ndarray, is_partial: bool, most: int, homes: np.ndarray) -> np.ndarray:
    """The first `most` of one query's candidates that are allowed. Their `homes` load while they are measured."""
    rows, count = np.empty(most, np.int64), 0
    for row in candidates[0]:
        if count < most and 0 <= row < len(allowed) and (not is_partial or allowed[row]):
            rows[count] = row
            count += 1
    for row in rows[: min(count, _LIKELY_WITNESSES)]:
        prefetch(np.intp(homes.ctypes.data) + row * homes.strides[0])
    return rows[:count]


@brief_kernel
def recalled(rows: np.ndarray, earlier: np.ndarray, distances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distances of those rows that were measured `earlier`, and the places of the others.

    A wider search keeps the earlier candidates in their order, unless FAISS began afresh. Then some are measured twice.
    """
    known, unknown = np.empty((1, len(rows)), np.float32), np.empty(len(rows), np.int64)
    count = cursor = 0
    for place in range(len(rows)):
        if cursor < len(earlier) and earlier[cursor] == rows[place]:
            known[0, place] = distances[0, cursor]
            cursor += 1
        else:
            unknown[count] = place
            count += 1
    return known, unknown[:count]


@brief_kernel
def depths(
    distances: np.ndarray, rows: np.ndarray, witnesses: int, homes: np.ndarray, lists: np.ndarray, list_count: int
) -> tuple[float, float, float]:
    """How late the nearest `witnesses` of the candidates stand, and the tenth distance.

    The first depth is in lists, for twice as many witnesses. It averages square roots, so that one late row does not
    decide it. The second is in places of the shortlist, beyond those that a perfect order would give them.
    Candidates that tie with the last witness count too, because an order that cannot tell rows apart is no guide.
    """
    nearness = np.empty(len(rows), np.float32)
    for place in range(len(rows)):
        nearness[place] = -distances[0, place]
    ranked, leads = lists.shape[1], np.zeros(list_count, np.int32)  # over the first list that has no place
    for place in range(ranked):
        if lists[0, place] >= 0:
            leads[lists[0, place]] = ranked - place
    wide, near, best = level_of(nearness, 2 * witnesses, 0), level_of(nearness, witnesses, 0), level_of(nearness, 10, 0)
    wide_count = near_count = in_shortlist = 0
    in_lists, tenth = 0.0, -3e38
    for place in range(len(rows)):
        if nearness[place] >= wide:
            wide_count += 1
            if ranked:
                in_lists += np.sqrt(ranked + 1 - max(leads[homes[rows[place], 0]], leads[homes[rows[place], 1]]))
            if nearness[place] >= near:
                near_count += 1
                in_shortlist += place
                tenth = max(tenth, distances[0, place]) if nearness[place] >= best else tenth
    return (in_lists / wide_count) ** 2, in_shortlist / near_count - (witnesses - 1) / 2, tenth


@brief_kernel
def overlooked(strays: np.ndarray, measured: np.ndarray, covered: int, allowed: np.ndarray) -> np.ndarray:
    """The allowed strays that were not measured, then the allowed rows that FAISS does not hold yet."""
    is_measured = np.zeros(len(strays), np.bool_)
    for row in measured[: len(measured) if len(strays) else 0]:
        low, high = 0, len(strays) - 1
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if strays[middle] < row else (low, middle)
        is_measured[low] |= strays[low] == row
    rows, count = np.empty(len(strays) + max(0, len(allowed) - covered), np.int64), 0
    for place, row in enumerate(strays):
        if row < len(allowed) and allowed[row] and not is_measured[place]:
            rows[count] = row
            count += 1
    for row in range(covered, len(allowed)):
        if allowed[row]:
            rows[count] = row
            count += 1
    return rows[:count]
