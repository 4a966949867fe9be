"""Which inverted lists lie nearest to a point, and how those lists are found in the first place.

Short lists let a search skip more rows, but they are too many to compare with each query. So neighbouring lists form
groups, and only the lists of the nearest groups are scored.
"""

import numpy as np

from cbir_faiss.index.axes import in_bytes
from cbir_faiss.index.levels import count_within, in_order, leading
from cbir_faiss.index.parallel import map_blocks
from cbir_faiss.kernels import inner_kernel, kernel
from cbir_faiss.metrics.prefetch import prefetch_bytes

_GROUP, _UNGROUPED = 16, 256
QUERY_GROUPS, _ROW_GROUPS = 80, 12
"""The fewest groups to open. A row may go to its second nearest list, but a query must not overlook its nearest."""
_GROUPS_PER_LIST = 0.9
"""A query that wants many lists must open this many groups for each."""
_LEADERS = 12
"""A margin counts from the mean of so many best lists, or a cluster of near-copies would make it too narrow."""
_FEWEST_SHARE, _MOST_SHARE = 0.5, 6.0
"""Of the usual count of lists, what a query may get by its margin."""
_GROUPS_AHEAD, _BYTES_AHEAD = 2, 8192
_POINT_LEVELS = 8191
NO_LISTS = np.empty((1, 0), np.int64)
_LLOYD_ROUNDS, _GROUPING_ROUNDS = 5, 4
_SPARSE_LIST = 0.2
"""A list with less than this share of the mean size costs more to visit than it tells apart."""


type Table = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Centres in bytes, of lists and then of groups; each one's step and bias; and the first list of each group."""


class Router:
    """A list's score is q·c − ½‖c‖². Its centre c is kept in bytes, since reading centres is most of the work."""

    def __init__(self, centres: np.ndarray, groups: np.ndarray | None = None, pull: float = 0.0) -> None:
        """`groups` holds the first list of each group, then the number of lists. Queries forgo a `pull` of ½‖c‖²."""
        self.centres = centres
        self.groups = np.array([0, len(centres)]) if groups is None else groups
        means = np.add.reduceat(centres, self.groups[:-1]) / np.diff(self.groups)[:, None].astype(np.float32)
        both = np.concatenate([centres, means])
        (codes, steps), biases = in_bytes(both), -0.5 * np.einsum("ij,ij->i", both, both)
        self.biases = biases[: len(centres)]
        self._row_table: Table = codes, np.column_stack([steps, biases]), self.groups
        self.table: Table = codes, np.column_stack([steps, (1 - pull) * biases]), self.groups

    def choose(self, points: np.ndarray, count: int, known: np.ndarray = NO_LISTS) -> tuple[np.ndarray, np.ndarray]:
        """Each point's `count` best lists and their scores, in order. One point may have `known` lists to leave out."""
        return chosen(points, self.table, QUERY_GROUPS, count, 0.0, known)[:2]

    def near(self, rows: np.ndarray, count: int) -> np.ndarray:
        """A quicker and rougher choice."""
        return chosen(rows, self._row_table, _ROW_GROUPS, count, 0.0, NO_LISTS)[0]

    def margins(self, points: np.ndarray, count: int) -> np.ndarray:
        """How far the score of each of the `count` best lists lies below those of the very best."""
        scores = self.choose(points, count)[1]
        return scores[:, :_LEADERS].mean(axis=1, keepdims=True) - scores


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
def chosen(
    points: np.ndarray, table: Table, opened: int, usual: int, margin: float, known: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each point's best lists in order, padded with −1; their scores; and how many they are.

    Without a margin they are `usual` in number. With one, they are those that score within it of the very best.
    """
    codes, terms, groups = table
    list_count = groups[-1]
    most = min(int(_MOST_SHARE * usual) if margin else usual, list_count - known.size)
    least = min(int(_FEWEST_SHARE * usual) + 1, most) if margin else most
    lists, scores = np.empty((len(points), most), np.int64), np.empty((len(points), most), np.float32)
    counts, levels = np.empty(len(points), np.int64), np.empty(codes.shape[1], np.int16)
    seen, seen_scores = np.empty(list_count, np.int64), np.empty(list_count, np.float32)
    group_scores = np.empty(len(groups) - 1, np.float32)
    for number in range(len(points)):
        step = _rounded(points[number], levels)
        _score(levels, step, codes, terms, list_count, group_scores)
        order = in_order(group_scores, leading(group_scores, max(opened, most + known.size)))
        total, count, wanted = 0, least, max(opened, int(_GROUPS_PER_LIST * (least + known.size)))
        for place in range(len(order)):
            if place + _GROUPS_AHEAD < len(order):
                ahead = order[place + _GROUPS_AHEAD]
                size = (groups[ahead + 1] - groups[ahead]) * codes.shape[1]
                prefetch_bytes(np.intp(codes.ctypes.data) + groups[ahead] * codes.shape[1], min(size, _BYTES_AHEAD))
            first, stop = groups[order[place]], groups[order[place] + 1]
            _score(levels, step, codes, terms, first, seen_scores[total : total + stop - first])
            for home in range(first, stop):
                seen[total] = home
                total += 1
            if place + 1 >= min(wanted, len(order)):
                if margin:
                    count = min(max(count_within(seen_scores[:total], _LEADERS, margin), least), most)
                wanted = int(_GROUPS_PER_LIST * count)
                if place + 1 >= wanted and total >= count + known.size:
                    break
        if known.size:
            total = _without(known[0], list_count, seen, seen_scores, total)
        places = in_order(seen_scores, leading(seen_scores[:total], count))
        for rank in range(most):  # FAISS scales its table by all the scores, so the padding repeats one
            place = places[min(rank, count - 1)]
            lists[number, rank], scores[number, rank] = seen[place] if rank < count else -1, seen_scores[place]
        counts[number] = count
    return lists, scores, counts


@inner_kernel
def _rounded(point: np.ndarray, levels: np.ndarray) -> np.float32:
    """Fills `levels` with the point in integers, whose products are quicker, and returns their step."""
    largest = np.float32(1e-30)
    for column in range(len(levels)):
        largest = max(largest, abs(point[column]))
    step = largest / np.float32(_POINT_LEVELS)
    for column in range(len(levels)):
        levels[column] = np.int16(np.rint(point[column] / step))
    return step


@inner_kernel
def _without(known: np.ndarray, list_count: int, lists: np.ndarray, scores: np.ndarray, total: int) -> int:
    """Closes up the first `total` lists and scores over the known ones, and returns how many are left."""
    is_known, left = np.zeros(list_count, np.bool_), 0
    for home in known:
        is_known[home] = True
    for place in range(total):
        lists[left], scores[left] = lists[place], scores[place]
        left += not is_known[lists[place]]
    return left


@inner_kernel
def _score(
    levels: np.ndarray, step: np.float32, codes: np.ndarray, terms: np.ndarray, first: int, scores: np.ndarray
) -> None:
    """Of consecutive centres, from the `first` on."""
    for place in range(len(scores)):
        centre, product = np.uint64(first + place), np.int32(0)
        for column in range(len(levels)):
            product = np.int32(product + np.int32(levels[column]) * np.int32(codes[centre, column]))
        scores[place] = step * terms[centre, 0] * np.float32(product) + terms[centre, 1]
