"""From FAISS's entries, among which a row may stand twice, to the rows that a search measures."""

import numpy as np

from cbir_faiss.kernels import brief_kernel, kernel
from cbir_faiss.metrics.prefetch import prefetch

_LIKELY_WITNESSES = 128


@brief_kernel
def usable(entries: np.ndarray, allowed: np.ndarray, is_partial: bool, most: int, homes: np.ndarray) -> np.ndarray:
    """The first `most` different rows of one query's entries that are allowed. Their `homes` load meanwhile."""
    rows, table, count = np.empty(most, np.int64), _table_for(most), 0
    for row in entries[0]:
        if count < most and 0 <= row < len(allowed) and (not is_partial or allowed[row]):
            slot = _slot(table, rows, row)
            if not table[slot]:
                rows[count], table[slot] = row, count + 1
                count += 1
    for row in rows[: min(count, _LIKELY_WITNESSES)]:
        prefetch(np.intp(homes.ctypes.data) + row * homes.strides[0])
    return rows[:count]


@brief_kernel
def further(
    entries: np.ndarray,
    allowed: np.ndarray,
    is_partial: bool,
    most: int,
    homes: np.ndarray,
    earlier: np.ndarray,
    distances: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The `usable` rows; the distances of those that were measured `earlier`; and the others, with their places."""
    rows, table, count = usable(entries, allowed, is_partial, most, homes), _table_of(earlier), 0
    known = np.empty((1, len(rows)), np.float32)
    unknown, places = np.empty(len(rows), np.int64), np.empty(len(rows), np.int64)
    for place in range(len(rows)):
        found = table[_slot(table, earlier, rows[place])]
        if found:
            known[0, place] = distances[0, found - 1]
        else:
            unknown[count], places[count] = rows[place], place
            count += 1
    return rows, known, unknown[:count], places[:count]


@kernel
def _table_for(count: int) -> np.ndarray:
    """An empty hash table of places, plus 1, in a list of so many rows."""
    size = 64
    while size < 3 * count:
        size *= 2
    return np.zeros(size, np.int32)


@kernel
def _table_of(rows: np.ndarray) -> np.ndarray:
    table = _table_for(len(rows))
    for place in range(len(rows)):
        table[_slot(table, rows, rows[place])] = place + 1
    return table


@kernel
def _slot(table: np.ndarray, rows: np.ndarray, row: int) -> int:
    slot = (row * 2654435761 >> 12) & (len(table) - 1)
    while table[slot] and rows[table[slot] - 1] != row:
        slot = (slot + 1) & (len(table) - 1)
    return slot


@brief_kernel
def merged(
    known: np.ndarray, known_scores: np.ndarray, found: np.ndarray, found_scores: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """One query's `found` entries among its `known` ones, the highest score first, padded with −1 as they are.

    The ranking ends where `found` does if that is full, because unseen rows may follow there.
    """
    rows, scores = np.full(known.shape, -1, np.int64), np.zeros(known.shape, np.float32)
    old = new = 0
    while old + new < known.shape[1] and new < found.shape[1]:
        if known[0, old] >= 0 and (found[0, new] < 0 or known_scores[0, old] >= found_scores[0, new]):
            rows[0, old + new], scores[0, old + new] = known[0, old], known_scores[0, old]
            old += 1
        else:
            rows[0, old + new], scores[0, old + new] = found[0, new], found_scores[0, new]
            new += 1
    return rows, scores


@brief_kernel
def overlooked(strays: np.ndarray, measured: np.ndarray, covered: int, allowed: np.ndarray) -> np.ndarray:
    """The allowed strays that were not measured, then the allowed rows that FAISS does not hold yet."""
    table = _table_of(measured[: len(measured) if len(strays) else 0])
    rows, count = np.empty(len(strays) + max(0, len(allowed) - covered), np.int64), 0
    for row in strays:
        if row < len(allowed) and allowed[row] and not table[_slot(table, measured, row)]:
            rows[count] = row
            count += 1
    for row in range(covered, len(allowed)):
        if allowed[row]:
            rows[count] = row
            count += 1
    return rows[:count]
