"""Approximate search: FAISS proposes, the true metric decides, and each query's evidence says how far to look."""

import math
from typing import NamedTuple

import numpy as np

from cbir_faiss.arguments import worker_count
from cbir_faiss.index import candidates, evidence
from cbir_faiss.index.demands import ALIEN, UNUSUAL, Demands
from cbir_faiss.index.nearest import admit, nearest_of, scan
from cbir_faiss.index.parallel import map_blocks
from cbir_faiss.index.routing import NO_TIERS
from cbir_faiss.index.rows import Rows, Selection
from cbir_faiss.index.shortlist import Effort, Opening, Proposal, Shortlist, effort_for, margin_at
from cbir_faiss.kernels import read_only

_BATCH_CANDIDATES = 2**19
_THREAD_COST = 150_000
"""Less work than this, in the units of `rerank_cost`, does not pay for a thread."""
_SELECTING_FROM = 1.25  # below it, a slightly longer list costs less than FAISS's look-ups in the selection
_LEAST_STEP, _STEP, _OVERSHOOT = 1.4, 4, 1.25
_LENGTHENING = 1.5
_AT_ONCE_COST = 8_000
"""A reserve that costs fewer nanoseconds is measured at once, since a third of the queries would come back for it."""
_CHEAP_COST, _CHEAP_ROWS = 100_000, 100_000
"""Nanoseconds that any unusual query may spend among up to so many rows, whose few lists give the least evidence."""


class _Reserve(NamedTuple):
    """FAISS is asked for more candidates than are measured, so that lengthening seldom needs it again."""

    factor: float
    extra: int
    tolerance: float
    """FAISS is not asked again for a search that needs no more than so many times the candidates that it gave."""


# An index that shows no lists gives less evidence, and looks as far as the number asked for makes it.
_WITH_LISTS, _WITHOUT_LISTS = _Reserve(1.8, 15, 1.4), _Reserve(3, 90, 1)


def rerank_cost(dim: int) -> float:
    """Nanoseconds for FAISS to keep a candidate and for us to measure it."""
    return 80 + 0.25 * dim


def scan_cost(dim: int) -> float:
    return 3 + 0.12 * dim


type Found = tuple[np.ndarray, np.ndarray, float, float]
"""One query's nearest distances and ids, then the breadth and the length that its evidence asked for."""


class Search:
    """For the k nearest among some rows. A query is searched ever more widely until its evidence is content."""

    def __init__(self, shortlist: Shortlist, rows: Rows, k: int, among: Selection, target: float) -> None:
        self._shortlist, self._rows, self._k, self._among = shortlist, rows, k, among
        self._measure, self._homes, self._widest = shortlist.metric.measure, shortlist.homes, shortlist.widest
        settings, dim = shortlist.settings, rows.matrix.shape[1]
        # Only an odd query can lie near a stray, but without residuals no query can be told from an odd one.
        self._usual_strays = shortlist.strays[: 0 if settings.usual_residual else None]
        self._overlooks = bool(len(self._usual_strays)) or settings.covered < len(rows)
        thinning = max(settings.covered, len(rows)) / max(among.count, 1)
        selects = shortlist.takes_selections and thinning > _SELECTING_FROM
        self._selection: Selection | None = among if selects else None
        self._skipped = 1.0 if selects else thinning
        self._rerank_cost, self._scan_cost = rerank_cost(dim), among.count * scan_cost(dim)
        self._allowed, self._is_partial = among.mask, among.count < len(rows)
        self._plan_opening(thinning, target)

    def _plan_opening(self, thinning: float, target: float) -> None:
        shortlist, settings, has_lists = self._shortlist, self._shortlist.settings, bool(len(self._homes))
        self._reserve = reserve = _WITH_LISTS if has_lists else _WITHOUT_LISTS
        # The k nearest of one row in n lie where the n·k nearest of all rows do.
        openings, reach = settings.openings or settings.efforts, round(self._k * thinning)
        # Calibration may find that less will do, but it has seen no filter, no larger k and few unfamiliar queries.
        may_ease = shortlist.adapts and self._selection is None and reach <= 100
        self._demands = demands = Demands(settings, self._k, target, may_ease)
        breadth = effort_for(reach, openings).breadth
        self._lengths = length, _ = self._lengths_for(effort_for(self._k, openings).length)
        self._unusual_from, extra = demands.for_unusual()
        extra *= shortlist.adapts
        self._unusual_lengths = length + extra, self._lengths[1] + 2 * extra
        # A graph is searched at least as widely as its list is long, so a narrower breadth would widen in vain.
        least = 0 if has_lists else length + reserve.extra
        self._usual = usual = Effort(min(max(breadth, least), self._widest), length)
        self._scans = not breadth or (thinning > 1.5 and self._scan_cost < self._cost(*usual))
        cheap = _CHEAP_COST * min(1, _CHEAP_ROWS / max(settings.covered, 1)) / self._cost(*usual)
        self._least_if_odd = usual.times(min(cheap, _STEP))
        self._margin = margin_at(reach, settings.margins)
        self._opening = self._opening_without(0)

    def _lengths_for(self, calibrated: int) -> tuple[int, int]:
        """How many candidates to measure at first, and how many to have at hand."""
        length = max(calibrated, 2 * self._demands.witnesses)  # only a spare half can show that the nearest stand early
        fixed, reserve = effort_for(self._k, self._shortlist.settings.efforts).length, self._reserve
        longest = max(length, min(fixed, round(reserve.factor * length))) + reserve.extra
        return longest if (longest - length) * self._rerank_cost < _AT_ONCE_COST else length, longest

    def _opening_without(self, absent: int) -> Opening:
        first = Effort(self._usual.breadth, self._asked(self._lengths[1], absent))
        tiers = self._demands.head_starts() if self._margin else NO_TIERS
        return Opening(first, self._margin, tiers, (self._unusual_from, self._asked(self._unusual_lengths[1], absent)))

    def nearest(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Distances and ids, nearest first."""
        if self._scans:
            return self._scan(queries)
        if len(queries) == 1:
            (proposal,) = self._shortlist.open(queries, self._opening, self._selection)
            found = self._found(queries, proposal, self._allowed)
            return (found[0], found[1]) if found else self._scan(queries)
        distances, ids = np.empty((len(queries), self._k), np.float32), np.empty((len(queries), self._k), np.int64)
        doubtful = []

        def search_for(part: slice) -> None:
            proposals = self._shortlist.open(queries[part], self._opening, self._selection)
            for number, proposal in enumerate(proposals, part.start):
                if found := self._found(queries[number : number + 1], proposal, self._allowed):
                    distances[number], ids[number], _, _ = found
                else:
                    doubtful.append(number)

        each = max(len(queries) / worker_count(), _THREAD_COST / self._cost(*self._usual))
        map_blocks(search_for, len(queries), math.ceil(min(each, 256, _BATCH_CANDIDATES / self._opening.effort.length)))
        if doubtful:  # together, so that each row is read once for many
            distances[doubtful], ids[doubtful] = self._scan(read_only(queries[doubtful]))
        return distances, ids

    def without(self, query: np.ndarray, absent: np.ndarray) -> Found:
        """What the search for one query would find if the `absent` rows were not there."""
        allowed, found = self._among.mask.copy(), None
        allowed[absent] = False
        if not self._scans:
            (proposal,) = self._shortlist.open(query, self._opening_without(len(absent)), self._selection)
            found = self._found(query, proposal, read_only(allowed), len(absent))
        if found:
            return found
        rows = np.flatnonzero(allowed)
        return *nearest_of(self._measure(query, self._rows.matrix, rows), rows, self._rows.ids, self._k), *self._usual

    def _scan(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return scan(self._shortlist.metric, self._rows, queries, self._k, self._among, self._rows.ids)

    def _asked(self, length: int, absent: int) -> int:
        """FAISS also proposes rows that are not allowed, unless it keeps to the selection."""
        return min(math.ceil(length * self._skipped) + absent, self._shortlist.settings.covered)

    def _cost(self, breadth: int, length: int) -> float:
        return self._shortlist.search_cost(breadth) + length * self._skipped * self._rerank_cost

    def _found(self, query: np.ndarray, proposal: Proposal, allowed: np.ndarray, absent: int = 0) -> Found | None:
        """None where only a scan would be safe. `allowed` is a mask of rows, which may leave some `absent`."""
        residual, is_partial = proposal.residuals.item(), self._is_partial or absent > 0
        length, longest = self._unusual_lengths if residual >= self._unusual_from else self._lengths
        breadth, tenth = proposal.breadth, math.inf
        rows = candidates.usable(proposal.rows, allowed, is_partial, length, self._homes)
        distances = self._measure(query, self._rows.matrix, rows)
        while True:
            best, ids, depths = evidence.judged(
                distances, rows, self._rows.ids, self._k, self._demands.witnesses, self._homes, proposal.lists,
                self._widest,
            )  # fmt: skip
            if not (needs := self._needs(depths, len(rows), length, residual, tenth)):
                return None
            needed_breadth, needed_length, is_odd, tenth = needs
            is_at_hand = needed_length <= longest * (1 if is_odd else self._reserve.tolerance)
            is_wide = needed_breadth <= breadth or breadth >= self._widest
            if is_wide and (needed_length <= length or (is_at_hand and length >= longest)):
                if is_odd or self._overlooks:
                    self._complete(query, best, ids, rows, allowed, is_odd)
                return best, ids, needed_breadth, needed_length
            breadth, length = min(_raised(breadth, needed_breadth), self._widest), _raised(length, needed_length)
            if self._cost(breadth, length) > self._scan_cost:
                return None
            if is_short := length > longest and not is_at_hand:
                longest = math.ceil(_LENGTHENING * length) + self._reserve.extra
            if is_short or not is_wide:
                effort = Effort(breadth, self._asked(longest, absent))
                proposal = self._shortlist.widen(query, proposal, effort, self._selection)
            length = min(length, longest)
            rows, distances, unknown, places = candidates.further(
                proposal.rows, allowed, is_partial, length, self._homes, rows, distances
            )
            distances.put(places, self._measure(query, self._rows.matrix, unknown))

    def _needs(
        self, depths: evidence.Depths, count: int, length: int, residual: float, last_tenth: float
    ) -> tuple[float, float, bool, float] | None:
        """The breadth and length that `count` candidates call for, whether the query is odd, and its tenth distance."""
        demands, shortlist = self._demands, self._shortlist
        tier = demands.tier(residual)
        if count < 1.5 * demands.witnesses:  # a filter or removals have thinned them out
            return math.inf, math.inf, tier >= UNUSUAL, last_tenth
        list_depth, depth, tenth, last = depths
        is_far = tenth > shortlist.settings.reach
        # An embedding that does not bound its metric is fitted to near rows, and may put far ones in any order.
        if is_far and tier == ALIEN and not shortlist.metric.bounds_gaps:
            return None
        is_odd = is_far or tier >= UNUSUAL
        breadth, usable = demands.needs(list_depth, depth, tier, is_odd)
        gap = shortlist.gap_scale * shortlist.metric.squared_gaps(last)[0]
        breadth = max(breadth, self._widest * demands.share_of_lists(gap, residual))
        if not is_odd:
            return breadth, usable * length / count, False, tenth
        if not len(self._homes) and tenth < last_tenth:  # a graph gives no depth, so it goes on while it gains
            breadth = math.inf
        least = self._least_if_odd
        return max(breadth, least.breadth), max(usable * length / count, least.length), True, tenth

    def _complete(
        self, query: np.ndarray, best: np.ndarray, ids: np.ndarray, rows: np.ndarray, allowed: np.ndarray, is_odd: bool
    ) -> None:
        """Let the rows that FAISS cannot be relied on to propose into the `best` of the measured `rows`."""
        strays = self._shortlist.strays if is_odd else self._usual_strays
        beside = candidates.overlooked(strays, rows, self._shortlist.settings.covered, allowed)
        admit(best, ids, self._measure(query, self._rows.matrix, beside), beside, self._rows.ids)


def _raised(current: int, needed: float) -> int:
    """Each round has its price, so a step is never small. The evidence of a narrow search is rough, so never huge."""
    if needed <= current:
        return current
    return math.ceil(min(max(_OVERSHOOT * needed, _LEAST_STEP * current), _STEP * current))
