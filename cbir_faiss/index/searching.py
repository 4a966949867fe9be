"""Approximate search: FAISS proposes, the true metric decides, and each query's evidence says how far to look."""

import math
from typing import NamedTuple

import numpy as np

from cbir_faiss.arguments import worker_count
from cbir_faiss.index import evidence
from cbir_faiss.index.nearest import nearest_of, scan
from cbir_faiss.index.parallel import map_blocks
from cbir_faiss.index.rows import Rows, Selection
from cbir_faiss.index.shortlist import Effort, Proposal, Shortlist, effort_for, margin_at
from cbir_faiss.kernels import read_only

_BATCH_CANDIDATES = 2**19
_THREAD_COST = 150_000
"""Less work than this, in the units of `rerank_cost`, does not pay for a thread."""
_SELECTING_FROM = 1.25  # below it, a slightly longer list costs less than FAISS's look-ups in the selection
_LIST_DEPTHS, _PLACE_DEPTHS = 11.0, 10.0
"""At a target of 0.99, a search must reach this many times as deep as its nearest candidates lay."""
_AFTER_MARGIN = 0.75
"""A familiar query whose lists were chosen by a margin needs only this share of that depth in lists."""
_ROUGH = Effort(6, 20)
"""An unusual or far query counts so much of a depth twice, in lists and in places. More shows the difficulty itself."""
_ALIEN = 2
"""A query whose residual is so many times a stray's has nothing in common with the rows."""
_LEAST_STEP, _STEP, _OVERSHOOT = 1.4, 4, 1.25
_LENGTHENING = 1.5
_CHEAP_COST, _CHEAP_ROWS = 100_000, 100_000
"""Nanoseconds that any unusual query may spend among up to so many rows, whose few lists give the least evidence."""


class _Reserve(NamedTuple):
    """FAISS is asked for more candidates than are measured, so that lengthening seldom needs it again."""

    factor: float
    extra: int
    tolerance: float
    """FAISS is not asked again for a search that needs no more than so many times the candidates that it gave."""


# An index that shows no lists gives less evidence, and looks as far as the number asked for makes it.
_WITH_LISTS, _WITHOUT_LISTS = _Reserve(1.5, 40, 1.4), _Reserve(3, 90, 1)


def rerank_cost(dim: int) -> float:
    """Nanoseconds for FAISS to keep a candidate and for us to measure it."""
    return 80 + 0.25 * dim


def scan_cost(dim: int) -> float:
    return 3 + 0.12 * dim


class Measured(NamedTuple):
    """Some rows with one query's distances from them, and the effort that their evidence asked for."""

    distances: np.ndarray
    rows: np.ndarray
    breadth: float
    length: float


class Search:
    """For the k nearest among some rows. A query is searched ever more widely until its evidence is content."""

    def __init__(self, shortlist: Shortlist, rows: Rows, k: int, among: Selection, target: float) -> None:
        self._shortlist, self._rows, self._k, self._among = shortlist, rows, k, among
        settings, dim = shortlist.settings, rows.matrix.shape[1]
        thinning = max(settings.covered, len(rows)) / max(among.count, 1)
        selects = shortlist.takes_selections and thinning > _SELECTING_FROM
        self._selection: Selection | None = among if selects else None
        self._skipped = 1.0 if selects else thinning
        self._witnesses = max(20, k + min(k, 100))
        calibrated = max(settings.strictness.get(10, 1), settings.strictness.get(100, 1) if k > 10 else 0)
        self._rerank_cost, self._scan_cost = rerank_cost(dim), among.count * scan_cost(dim)
        # The k nearest of one row in n lie where the n·k nearest of all rows do.
        openings, reach = settings.openings or settings.efforts, round(k * thinning)
        breadth, length = effort_for(reach, openings).breadth, effort_for(k, openings).length
        # Calibration may find that less will do, but it has seen no filter, no larger k and few unfamiliar queries.
        self._eased_depths = self._full_depths = _depths(max(calibrated, 1), target)
        if shortlist.takes_margins and not selects and reach <= 100:
            self._eased_depths = _depths(calibrated, target, _AFTER_MARGIN)
        self._margin = margin_at(reach, settings.margins)
        # Only a spare half can show that the nearest stand early.
        length = max(length, 2 * self._witnesses)
        self._reserve = reserve = _WITH_LISTS if len(shortlist.homes) else _WITHOUT_LISTS
        at_most = effort_for(k, settings.efforts).length
        self._longest = max(length, min(at_most, round(reserve.factor * length))) + reserve.extra
        # A graph is searched at least as widely as its list is long, so a narrower breadth would widen in vain.
        least = 0 if len(shortlist.homes) else length + reserve.extra
        self._opening = Effort(min(max(breadth, least), shortlist.widest), length)
        self._first_asked = self._asked(self._opening.breadth, self._longest)
        self._scans = not breadth or (thinning > 1.5 and self._scan_cost < self._cost(*self._opening))
        self._allowed = among.mask, among.count < len(rows)

    def nearest(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Distances and ids, nearest first."""
        if self._scans:
            return self._scan(queries)
        if len(queries) == 1:
            found = self._measured(queries, self._opened(queries, self._first_asked), self._allowed)
            return nearest_of(found.distances, found.rows, self._rows.ids, self._k) if found else self._scan(queries)
        distances, ids = np.empty((len(queries), self._k), np.float32), np.empty((len(queries), self._k), np.int64)
        doubtful = []

        def search_for(part: slice) -> None:
            proposals = self._opened(queries[part], self._first_asked)
            for place, number in enumerate(range(part.start, part.stop)):
                if found := self._measured(queries[number : number + 1], proposals.for_query(place), self._allowed):
                    distances[number], ids[number] = nearest_of(found.distances, found.rows, self._rows.ids, self._k)
                else:
                    doubtful.append(number)

        each = max(len(queries) / worker_count(), _THREAD_COST / self._cost(*self._opening))
        map_blocks(search_for, len(queries), math.ceil(min(each, 256, _BATCH_CANDIDATES / self._first_asked.length)))
        if doubtful:  # together, so that each row is read once for many
            distances[doubtful], ids[doubtful] = self._scan(read_only(queries[doubtful]))
        return distances, ids

    def without(self, query: np.ndarray, absent: np.ndarray) -> Measured:
        """What the search for one query would measure if the `absent` rows were not there."""
        allowed, found = self._among.mask.copy(), None
        allowed[absent] = False
        if not self._scans:
            proposal = self._opened(query, self._asked(self._opening.breadth, self._longest, len(absent)))
            found = self._measured(query, proposal, (read_only(allowed), True), len(absent))
        if found:
            return found
        rows = np.flatnonzero(allowed)
        return Measured(self._shortlist.metric.measure(query, self._rows.matrix, rows), rows, *self._opening)

    def _scan(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return scan(self._shortlist.metric, self._rows, queries, self._k, self._among, self._rows.ids)

    def _asked(self, breadth: int, length: int, spare: int = 0) -> Effort:
        """FAISS also proposes rows that are not allowed, unless it keeps to the selection."""
        return Effort(breadth, min(math.ceil(length * self._skipped) + spare, self._shortlist.settings.covered))

    def _cost(self, breadth: int, length: int) -> float:
        return self._shortlist.search_cost(breadth) + length * self._skipped * self._rerank_cost

    def _opened(self, queries: np.ndarray, effort: Effort) -> Proposal:
        return self._shortlist.propose(queries, effort, self._selection, None, self._margin)

    def _measured(
        self, query: np.ndarray, proposal: Proposal, allowed: tuple[np.ndarray, bool], spare: int = 0
    ) -> Measured | None:
        """None where only a scan would be safe. `allowed` is a mask of rows, and whether it rules any out."""
        shortlist, settings, witnesses = self._shortlist, self._shortlist.settings, self._witnesses
        breadth, length, longest = proposal.breadths[0], self._opening.length, self._longest
        residual, last_tenth, earlier = proposal.residuals.item(), math.inf, None
        is_familiar = residual < settings.usual_residual
        is_unusual = 0 < settings.usual_residual + settings.stray_residual < 2 * residual
        # An embedding that does not bound its metric is fitted to near rows, and may put far ones in any order.
        is_alien = 0 < _ALIEN * settings.stray_residual < residual and not shortlist.metric.bounds_gaps
        while True:
            rows, is_odd = evidence.usable(proposal.rows, *allowed, length, shortlist.homes), is_unusual
            distances = self._distances(query, rows, earlier)
            if len(rows) < 1.5 * witnesses:  # a filter or removals have thinned them out
                needed_breadth = needed_length = math.inf
            else:
                list_depth, depth, tenth = evidence.depths(
                    distances, rows, witnesses, shortlist.homes, proposal.lists, shortlist.widest
                )
                is_odd = is_unusual or tenth > settings.reach
                if is_alien and tenth > settings.reach:
                    return None
                if is_odd:
                    list_depth, depth = list_depth + min(list_depth, _ROUGH.breadth), depth + min(depth, _ROUGH.length)
                list_depths, place_depths = self._full_depths if is_odd or not is_familiar else self._eased_depths
                needed_breadth = list_depths * list_depth
                if (
                    not proposal.lists.size
                ):  # a graph gives no depth, so an odd query goes on while it finds nearer rows
                    needed_breadth = math.inf if is_odd and tenth < last_tenth else 0
                needed_length = (witnesses + place_depths * depth) * length / len(rows)
                last_tenth = tenth
            if is_odd and earlier is None:
                factor = _CHEAP_COST * min(1, _CHEAP_ROWS / settings.covered) / self._cost(breadth, length)
                needed_breadth, needed_length = (
                    max(needed_breadth, factor * breadth),
                    max(needed_length, factor * length),
                )
            is_at_hand = needed_length <= longest * (1 if is_odd else self._reserve.tolerance)
            is_wide = needed_breadth <= breadth or breadth >= shortlist.widest
            if is_wide and (needed_length <= length or (is_at_hand and length >= longest)):
                return Measured(
                    *self._completed(query, distances, rows, allowed[0], is_odd), needed_breadth, needed_length
                )
            breadth, length = min(_raised(breadth, needed_breadth), shortlist.widest), _raised(length, needed_length)
            if self._cost(breadth, length) > self._scan_cost:
                return None
            if is_short := length > longest and not is_at_hand:
                longest = math.ceil(_LENGTHENING * length) + self._reserve.extra
            if is_short or not is_wide:
                proposal = shortlist.propose(query, self._asked(breadth, longest, spare), self._selection, proposal)
            length, earlier = min(length, longest), (rows, distances)

    def _distances(
        self, query: np.ndarray, rows: np.ndarray, earlier: tuple[np.ndarray, np.ndarray] | None
    ) -> np.ndarray:
        if earlier is None:
            return self._shortlist.metric.measure(query, self._rows.matrix, rows)
        distances, unknown = evidence.recalled(rows, *earlier)
        distances[0][unknown] = self._shortlist.metric.measure(query, self._rows.matrix, rows[unknown])[0]
        return distances

    def _completed(
        self, query: np.ndarray, distances: np.ndarray, rows: np.ndarray, allowed: np.ndarray, is_odd: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """With the rows that FAISS cannot be relied on to propose.

        Only an odd query can lie near a stray, but without residuals no query can be told from an odd one.
        """
        strays, settings = self._shortlist.strays, self._shortlist.settings
        stray_count = len(strays) if is_odd or not settings.usual_residual else 0
        if not stray_count and settings.covered >= len(allowed):
            return distances, rows
        beside = evidence.overlooked(strays[:stray_count], rows, settings.covered, allowed)
        more = self._shortlist.metric.measure(query, self._rows.matrix, beside)
        return np.concatenate([distances, more], axis=1), np.concatenate([rows, beside])


def _depths(strictness: float, target: float, share_of_lists: float = 1) -> tuple[float, float]:
    """In lists and in places. Collections differ far more in the first, so strictness counts more there."""
    for_target = (0.01 / max(1 - target, 1e-6)) ** 0.4
    return for_target * strictness * share_of_lists * _LIST_DEPTHS, for_target * math.sqrt(strictness) * _PLACE_DEPTHS


def _raised(current: int, needed: float) -> int:
    """Each round has its price, so a step is never small. The evidence of a narrow search is rough, so never huge."""
    if needed <= current:
        return current
    return math.ceil(min(max(_OVERSHOOT * needed, _LEAST_STEP * current), _STEP * current))
