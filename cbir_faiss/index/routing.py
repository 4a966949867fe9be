"""Which inverted lists lie nearest to a point, and how those lists are found in the first place.

Short lists let a search skip more rows, but they are too many to compare with each query. So neighbouring lists form
groups, and only the lists of the nearest groups are scored. Reading centres is most of that work, so they are kept in
bytes, and are first compared along their strongest axes alone.
"""

import math

import numpy as np

from cbir_faiss.index.axes import count_for_share, in_bytes
from cbir_faiss.index.levels import count_within, in_order, leading
from cbir_faiss.index.parallel import map_blocks
from cbir_faiss.index.products import WIDTH, integer_product
from cbir_faiss.kernels import inner_kernel, kernel
from cbir_faiss.metrics.prefetch import CACHE_LINE, prefetch_bytes

_GROUP, _UNGROUPED = 16, 256
QUERY_GROUPS, _ROW_GROUPS = 80, 14
"""The fewest groups to open. A row may go to its second nearest list, but a query must not overlook its nearest.

Kernels pass them through `int`, or numba would compile `chosen` anew for each constant.
"""
_GROUPS_PER_LIST = 0.9
"""A query that wants many lists must open this many groups for each."""
_HEAD_VARIANCE, _FINALISTS, _MORE_FINALISTS = 0.85, 2.0, 12
"""The strongest axes carry this share of the centres' variance. They pick so many times the lists wanted, and more."""
_SCATTER = 0.4
"""A group's score moves this far from that of its mean towards the mean of its lists' scores."""
_LEADERS = 12
"""A margin counts from the mean of so many best lists, or a cluster of near-copies would make it too narrow."""
_FEWEST_SHARE, _MOST_SHARE = 0.4, 6.0
"""Of the usual count of lists, what a query may get by its margin."""
_GROUPS_AHEAD, _LISTS_AHEAD, _BYTES_AHEAD = 4, 12, 8192
_POINT_LEVELS = 8191
NO_LISTS, NO_TIERS = np.empty(0, np.int64), np.empty((0, 2))
_LLOYD_ROUNDS, _GROUPING_ROUNDS = 5, 4
_SPARSE_LIST = 0.2
"""A list with less than this share of the mean size costs more to visit than it tells apart."""


type Centres = tuple[np.ndarray, np.ndarray]
"""In bytes; and each one's step, its bias, and the part of that bias which queries forgo."""
type Table = tuple[Centres, Centres, np.ndarray, np.ndarray]
"""The lists' centres; the strongest axes of those and then of the groups'; those axes; and each group's first list."""
type Wanted = tuple[int, float, np.ndarray]
"""How many lists to choose, as in `Opening`: the usual count, a margin or 0, and tiers."""


class Router:
    """A list's score is q·c − ½‖c‖², where c is its centre."""

    def __init__(self, centres: np.ndarray, groups: np.ndarray | None = None, pull: float = 0.0) -> None:
        """`groups` holds the first list of each group, then the number of lists. Queries forgo a `pull` of ½‖c‖²."""
        self.centres, self.biases = centres, _biases(centres)
        self.groups = np.array([0, len(centres)]) if groups is None else groups
        axes = _strongest_axes(centres) if len(self.groups) > 2 else np.arange(centres.shape[1])
        heads, firsts, sizes = centres.take(axes, axis=1), self.groups[:-1], np.diff(self.groups).astype(np.float32)
        means = np.add.reduceat(heads, firsts) / sizes[:, None]
        # A mean lies nearer to every query than its members do, and the more so the more they are scattered.
        handicaps = _SCATTER * (np.add.reduceat(_biases(heads), firsts) / sizes - _biases(means))
        heads = np.concatenate([heads, means])

        (codes, steps), (head_codes, head_steps), head_biases = _packed(centres), _packed(heads), _biases(heads)

        def table_for(pull: float) -> Table:
            terms, head_terms = _terms(steps, self.biases, pull), _terms(head_steps, head_biases, pull)
            head_terms[len(centres) :, 1] += handicaps
            return (codes, terms), (head_codes, head_terms), axes, self.groups

        self._row_table, self.table = table_for(0), table_for(pull)

    def near(self, rows: np.ndarray, count: int) -> np.ndarray:
        """Each row's `count` nearest lists, in order, chosen more roughly than for a query."""
        return _nearest_lists(rows, self._row_table, min(count, len(self.centres)))

    def margins(self, point: np.ndarray, norm: float, count: int) -> np.ndarray:
        """The margin at which a query would get each of its `count` best lists."""
        lists, scores, residual = chosen(point, norm, self.table, QUERY_GROUPS, (count, 0.0, NO_TIERS), NO_LISTS)
        scores -= self.table[0][1][lists, 2]
        return (scores[:_LEADERS].mean() - scores) / math.sqrt(max(residual, 1e-12))


def _biases(centres: np.ndarray) -> np.ndarray:
    return -0.5 * np.einsum("ij,ij->i", centres, centres)


def _packed(centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    codes, steps = in_bytes(centres)
    return np.pad(codes, [(0, 0), (0, -codes.shape[1] % WIDTH)]), steps


def _terms(steps: np.ndarray, biases: np.ndarray, pull: float) -> np.ndarray:
    return np.column_stack([steps, (1 - pull) * biases, pull * biases])


def _strongest_axes(centres: np.ndarray) -> np.ndarray:
    variances = centres[:: len(centres) // 1024 + 1].var(axis=0)
    order = np.argsort(-variances)
    needed = count_for_share(variances[order], _HEAD_VARIANCE)
    return np.sort(order[: max(CACHE_LINE, WIDTH * math.ceil(needed / WIDTH))])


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
def _nearest_lists(rows: np.ndarray, table: Table, count: int) -> np.ndarray:
    lists, wanted, known = np.empty((len(rows), count), np.int64), (count, 0.0, np.empty((0, 2))), np.empty(0, np.int64)
    for row in range(len(rows)):
        for rank, home in enumerate(chosen(rows[row], 0.0, table, int(_ROW_GROUPS), wanted, known)[0]):
            lists[row, rank] = home
    return lists


@kernel
def chosen(
    point: np.ndarray, norm: float, table: Table, opened: int, wanted: Wanted, known: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """A point's best lists in order, but for the `known` ones; their whole scores; and the point's residual.

    `norm` is its squared length before it was projected, and `opened` the fewest groups to open.
    """
    centres, heads, axes, groups = table
    levels, head = np.zeros(centres[0].shape[1], np.int16), np.zeros(heads[0].shape[1], np.int16)
    step = _rounded(point, levels)
    for place in range(len(axes)):
        head[place] = levels[axes[place]]
    most = len(known) + (int(_MOST_SHARE * wanted[0]) if wanted[1] else wanted[0])
    order = _nearest_groups(head, step, heads, groups, max(opened, most))

    seen, scores = np.empty(groups[-1], np.int64), np.empty(groups[-1], np.float32)
    total, count, residual, opened = 0, wanted[0], 0.0, max(opened, int(_GROUPS_PER_LIST * len(known)))
    for place in range(len(order)):
        if place + _GROUPS_AHEAD < len(order):
            _announce(heads, groups[order[place + _GROUPS_AHEAD]], groups[order[place + _GROUPS_AHEAD] + 1])
        for home in range(groups[order[place]], groups[order[place] + 1]):
            seen[total], scores[total] = home, _score(head, step, heads, home)
            total += 1
        if place + 1 >= min(opened, len(order)):
            residual = _residual(levels, step, norm, centres, seen, scores[:total])
            count = _count(scores[:total], residual, wanted)
            opened = int(_GROUPS_PER_LIST * count)
            if place + 1 >= opened and total >= count + len(known):
                break
    if len(known):
        total = _without(known, groups[-1], seen, scores, total)
    if len(head) < len(levels):
        finalists = leading(scores[:total], int(_FINALISTS * count) + _MORE_FINALISTS)
        total = _rescored(levels, step, centres, finalists, seen, scores)
        residual = _residual(levels, step, norm, centres, seen, scores[:total])
        count = _count(scores[:total], residual, wanted)

    count = min(count, total)
    places = in_order(scores, leading(scores[:total], count))
    lists, whole_scores = np.empty(count, np.int64), np.empty(count, np.float32)
    for rank in range(count):
        lists[rank] = seen[places[rank]]
        whole_scores[rank] = scores[places[rank]] + centres[1][lists[rank], 2]
    return lists, whole_scores, residual


@inner_kernel
def _nearest_groups(head: np.ndarray, step: np.float32, heads: Centres, groups: np.ndarray, count: int) -> np.ndarray:
    scores = np.empty(len(groups) - 1, np.float32)
    for group in range(len(scores)):
        scores[group] = _score(head, step, heads, groups[-1] + group)
    return in_order(scores, leading(scores, count))


@inner_kernel
def _rescored(
    levels: np.ndarray, step: np.float32, centres: Centres, places: np.ndarray, lists: np.ndarray, scores: np.ndarray
) -> int:
    """Moves the lists at these places to the front, scores them along all axes, and returns how many they are."""
    for place in range(len(places)):
        lists[place] = lists[places[place]]
    for place in range(-_LISTS_AHEAD, len(places)):
        if place + _LISTS_AHEAD < len(places):
            _announce(centres, lists[place + _LISTS_AHEAD], lists[place + _LISTS_AHEAD] + 1)
        if place >= 0:
            scores[place] = _score(levels, step, centres, lists[place])
    return len(places)


@kernel
def _count(scores: np.ndarray, residual: float, wanted: Wanted) -> int:
    usual, margin, tiers = wanted
    if not margin:
        return usual
    within = count_within(scores, _LEADERS, margin * math.sqrt(max(residual, 0.0)))
    count, factor = max(within, int(_FEWEST_SHARE * usual) + 1), 1.0
    for tier in range(len(tiers)):
        factor = tiers[tier, 1] if residual >= tiers[tier, 0] else factor
    return int(min(count * factor, _MOST_SHARE * usual))


@kernel
def _residual(
    levels: np.ndarray, step: np.float32, norm: float, centres: Centres, lists: np.ndarray, scores: np.ndarray
) -> float:
    """The squared distance from the centre of the list that scores best."""
    best = 0
    for place in range(len(scores)):
        best = place if scores[place] > scores[best] else best
    return norm - 2 * (_score(levels, step, centres, lists[best]) + centres[1][lists[best], 2])


@kernel
def _announce(centres: Centres, first: int, stop: int) -> None:
    codes, terms = centres
    size = (stop - first) * codes.shape[1] + CACHE_LINE - 1
    prefetch_bytes(np.intp(codes.ctypes.data) + first * codes.shape[1], min(size, _BYTES_AHEAD))
    prefetch_bytes(np.intp(terms.ctypes.data) + first * terms.strides[0], (stop - first) * terms.strides[0])


@inner_kernel
def _rounded(point: np.ndarray, levels: np.ndarray) -> np.float32:
    """Fills `levels` with the point in integers, whose products are quicker, and returns their step."""
    largest = np.float32(1e-30)
    for column in range(len(point)):
        largest = max(largest, abs(point[column]))
    step = largest / np.float32(_POINT_LEVELS)
    for column in range(len(point)):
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


@kernel
def _score(levels: np.ndarray, step: np.float32, centres: Centres, number: int) -> np.float32:
    (codes, terms), row = centres, np.uint64(number)
    centre = np.intp(codes.ctypes.data) + number * len(levels)
    product = integer_product(np.intp(levels.ctypes.data), centre, len(levels))
    return step * terms[row, 0] * np.float32(product) + terms[row, 1]
