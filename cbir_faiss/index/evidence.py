"""What a query's re-ranked candidates say about the rows that were not proposed.

If FAISS's estimates suit a query, its truly nearest candidates stand early in the shortlist and come from the first
lists. The later they stand, the more of their like lie beyond the end.
"""

import numpy as np

from cbir_faiss.index.levels import level_of
from cbir_faiss.index.nearest import nearest_of
from cbir_faiss.kernels import brief_kernel, inner_kernel

type Depths = tuple[float, float, float, float]
"""How late the nearest candidates stand, in lists and in places; then the tenth distance and the k-th."""


@brief_kernel
def judged(
    distances: np.ndarray,
    rows: np.ndarray,
    ids: np.ndarray,
    k: int,
    witnesses: int,
    homes: np.ndarray,
    lists: np.ndarray,
    list_count: int,
) -> tuple[np.ndarray, np.ndarray, Depths]:
    """The k nearest distances and ids, and the candidates' depths. Most searches need no other call after measuring."""
    best, best_ids = nearest_of(distances, rows, ids, k)
    in_lists, in_places, tenth = _depths(distances, rows, witnesses, homes, lists, list_count)
    return best, best_ids, (in_lists, in_places, tenth, best[0, -1])


@inner_kernel
def _depths(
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
    # Each list's lead over the last one that is ranked. Any after that count as just behind it.
    ranked, leads = min(lists.shape[1], 65_535), np.zeros(list_count, np.uint16)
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
    return (in_lists / max(wide_count, 1)) ** 2, in_shortlist / max(near_count, 1) - (witnesses - 1) / 2, tenth
