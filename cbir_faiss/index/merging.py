"""One ranking from FAISS's entries, among which a row may stand twice."""

import numpy as np

from cbir_faiss.kernels import brief_kernel

type Ranking = tuple[np.ndarray, np.ndarray]
"""For each query: rows, padded with −1, and their scores, the highest first."""

_NOTHING = np.empty((1, 0), np.int64), np.empty((1, 0), np.float32)


def merged(found: Ranking, known: Ranking | None = None) -> Ranking:
    """Each query's `found` rows without repeats, and for one query its `known` ones among them.

    The ranking ends where `found` does if that is full, because unseen rows may follow there.
    """
    rows, scores = known or _NOTHING
    return _merged(rows, scores, *found)


@brief_kernel
def _merged(known: np.ndarray, known_scores: np.ndarray, found: np.ndarray, found_scores: np.ndarray) -> Ranking:
    width = max(known.shape[1], found.shape[1])
    rows, scores = np.empty((len(found), width), np.int64), np.empty((len(found), width), np.float32)
    size = 64
    while size < 4 * width:
        size *= 2
    for query in range(len(found)):
        taken = np.zeros(size, np.int32)  # a hash table of places in `rows`, plus 1
        old = new = count = 0
        while count < width and new < found.shape[1]:
            has_old = old < known.shape[1] and known[0, old] >= 0
            if has_old and (found[query, new] < 0 or known_scores[0, old] >= found_scores[query, new]):
                row, score, old = known[0, old], known_scores[0, old], old + 1
            else:
                row, score, new = found[query, new], found_scores[query, new], new + 1
            if row < 0:
                break
            slot = (row * 2654435761 >> 12) & (size - 1)
            while taken[slot] and rows[query, taken[slot] - 1] != row:
                slot = (slot + 1) & (size - 1)
            if not taken[slot]:
                rows[query, count], scores[query, count], taken[slot] = row, score, count + 1
                count += 1
        for place in range(count, width):
            rows[query, place], scores[query, place] = -1, 0
    return rows, scores
