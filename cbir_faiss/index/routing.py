"""Which inverted lists lie nearest to a point, and how those lists are found in the first place.

Short lists let a search skip more rows, but they are too many to compare with each query. So neighbouring lists form
groups, and only the lists of the nearest groups are scored.
"""

import numpy as np

from cbir_faiss.index.levels import in_order, leading
from cbir_faiss.index.parallel import map_blocks
from cbir_faiss.kernels import kernel

_GROUP, _UNGROUPED = 16, 256
_QUERY_GROUPS, _ROW_GROUPS = 112, 12
"""The fewest groups to open. A row may go to its second nearest list, but a query must not overlook its nearest."""
_SPARSEST = 3
"""An opened group gives about so many of the chosen lists."""
_NO_LISTS = np.empty((1, 0), np.int64)
_LLOYD_ROUNDS, _GROUPING_ROUNDS = 5, 4
_SPARSE_LIST = 0.2
"""A list with less than this share of the mean size costs more to visit than it tells apart."""


class Router:
    """A list's score is q·c − ½‖c‖². Its centre c is kept in bytes, since reading centres is most of the work."""

    def __init__(self, centres: np.ndarray, groups: np.ndarray | None = None) -> None:
        """`groups` holds the first list of each group, then the number of lists."""
        self.centres = centres
        self.groups = np.array([0, len(centres)]) if groups is None else groups
        means = np.add.reduceat(centres, self.groups[:-1]) / np.diff(self.groups)[:, None].astype(np.float32)
        both = np.concatenate([centres, means])
        steps, biases = np.abs(both).max(axis=1).clip(1e-30) / 127, -0.5 * np.einsum("ij,ij->i", both, both)
        self.biases = biases[: len(centres)]
        self._table = np.rint(both / steps[:, None]).astype(np.int8), np.stack([steps, biases]), self.groups

    def choose(self, points: np.ndarray, count: int, known: np.ndarray = _NO_LISTS) -> tuple[np.ndarray, np.ndarray]:
        """Each point's `count` best lists and their scores, in order. One point may have `known` lists to leave out."""
        count = min(count, len(self.centres) - known.size)
        return _choose(points, *self._table, max(_QUERY_GROUPS, (count + known.size) // _SPARSEST), count, known)

    def near(self, rows: np.ndarray, count: int) -> np.ndarray:
        """A quicker and rougher choice."""
        return _choose(rows, *self._table, _ROW_GROUPS, min(count, len(self.centres)), _NO_LISTS)[0]


def trained_router(points: np.ndarray, count: int) -> Router:
    """By k-means over shuffled points."""
    distinct = np.unique(points.sum(axis=1, dtype=np.float64), return_index=True)[1]
    centres = points[np.resize(np.sort(distinct), count)]  # copies of one row must not take many lists
    random = np.random.default_rng(0)
    for rounds_left in reversed(range(_LLOYD_ROUNDS)):
        is_rough = rounds_left > 1
        some = np.array_split(points, 2)[rounds_left % 2] if is_rough else points
        centres, homes = _refined(_grouped(centres), some)
        if is_rough:
            sparse = np.flatnonzero(np.bincount(homes, minlength=count) < _SPARSE_LIST * len(some) / count)
            splitters = random.integers(len(some), size=len(sparse))
            centres[sparse] = 0.95 * centres[homes[splitters]] + 0.05 * some[splitters]
    return _grouped(centres)


def _refined(router: Router, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each centre moved to the mean of its points, and the list of each point."""
    homes = np.concatenate(map_blocks(lambda part: router.near(points[part], 1)[:, 0], len(points), 2048))
    centres = router.centres.copy()
    _move_to_means(centres, points, homes)
    return centres, homes


def _grouped(centres: np.ndarray) -> Router:
    if len(centres) <= _UNGROUPED:
        return Router(centres)
    means = centres[::_GROUP]
    for _ in range(_GROUPING_ROUNDS):
        means, homes = _refined(Router(means), centres)
    groups = np.unique(np.bincount(homes + 1).cumsum())
    return Router(centres[homes.argsort(kind="stable")], groups)


@kernel
def _move_to_means(centres: np.ndarray, points: np.ndarray, homes: np.ndarray) -> None:
    counts = np.zeros(len(centres), np.float32)
    for row in range(len(points)):
        home = homes[row]
        counts[home] += 1
        for column in range(points.shape[1]):
            centres[home, column] += (points[row, column] - centres[home, column]) / counts[home]


@kernel
def _choose(
    points: np.ndarray,
    codes: np.ndarray,
    terms: np.ndarray,
    groups: np.ndarray,
    opened: int,
    count: int,
    known: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    lists, scores = np.empty((len(points), count), np.int64), np.empty((len(points), count), np.float32)
    list_count, group_count = groups[-1], len(groups) - 1
    seen, is_known = np.empty(list_count + 1, np.int64), np.zeros(list_count, np.bool_)
    for home in known[0]:
        is_known[home] = True
    for number in range(len(points)):
        point, total, wanted = points[number], 0, opened
        for group in range(group_count):
            seen[group] = list_count + group
        group_scores = _scores(point, codes, terms, seen[:group_count])
        while total < count:
            total = 0
            for group in leading(group_scores, wanted):
                for home in range(groups[group], groups[group + 1]):
                    seen[total] = home
                    total += not is_known[home]
            wanted *= 2
        seen_scores = _scores(point, codes, terms, seen[:total])
        places = in_order(seen_scores, leading(seen_scores, count))
        for rank in range(count):
            lists[number, rank], scores[number, rank] = seen[places[rank]], seen_scores[places[rank]]
    return lists, scores


@kernel
def _scores(point: np.ndarray, codes: np.ndarray, terms: np.ndarray, centres: np.ndarray) -> np.ndarray:
    scores = np.empty(len(centres), np.float32)
    for place in range(len(centres)):
        centre, product = np.uint64(centres[place]), np.float32(0)
        for column in range(codes.shape[1]):
            product += point[column] * np.float32(codes[centre, column])
        scores[place] = terms[0, centre] * product + terms[1, centre]
    return scores
