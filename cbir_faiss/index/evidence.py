"""What a query's re-ranked candidates say about the rows that were not proposed.

If FAISS's estimates suit a query, its truly nearest candidates stand early in the shortlist and come from the first
lists. The later they stand, the more of their like lie beyond the end.
"""

import numpy as np

from cbir_faiss.kernels import brief_kernel


@brief_kernel
def usable(candidates: np.ndarray, allowed: np.ndarray, most: int) -> np.ndarray:
    """The first `most` allowed candidates."""
    rows, count = np.empty(most, np.int64), 0
    for row in candidates:
        if count < most and 0 <= row < len(allowed) and allowed[row]:
            rows[count] = row
            count += 1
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
    """How late the nearest `witnesses` of the candidates stand on average, and the tenth distance.

    The first depth is in lists. The second is in places of the shortlist, beyond those that a perfect order would give
    them. Candidates that tie with the last witness count too, because an order that cannot tell rows apart is no guide.
    """
    best = np.full(witnesses, np.float32(3e38))
    for distance in distances:
        if distance < best[-1]:
            place = witnesses - 1
            while place and best[place - 1] > distance:
                best[place] = best[place - 1]
                place -= 1
            best[place] = distance
    list_places = np.zeros(list_count, np.int32)
    for place in range(len(lists)):
        if lists[place] >= 0:
            list_places[lists[place]] = place
    count = in_lists = in_shortlist = 0
    for place in range(len(rows)):
        if distances[place] <= best[-1]:
            count += 1
            in_shortlist += place
            in_lists += list_places[homes[rows[place]]] if len(lists) else 0
    return in_lists / count + 0.5, in_shortlist / count - (witnesses - 1) / 2, best[9]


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
