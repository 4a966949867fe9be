"""Approximate search: FAISS proposes, the true metric decides, and each query's evidence says how far to look."""

import math

import numpy as np

from cbir_faiss.arguments import worker_count
from cbir_faiss.index import candidates, evidence
from cbir_faiss.index.demands import ALIEN, UNUSUAL
from cbir_faiss.index.nearest import admit, nearest_of, scan
from cbir_faiss.index.parallel import map_blocks
from cbir_faiss.index.planning import Plan
from cbir_faiss.index.rows import Rows, Selection
from cbir_faiss.index.shortlist import Effort, Proposal, Shortlist
from cbir_faiss.kernels import read_only

_BATCH_CANDIDATES = 2**19
_THREAD_COST = 150_000
"""Less work than this, in nanoseconds, does not pay for a thread."""
_LEAST_STEP, _STEP, _OVERSHOOT = 1.4, 4, 1.25
_LENGTHENING = 1.5

type Found = tuple[np.ndarray, np.ndarray, float, float]
"""One query's nearest distances and ids, then the breadth and the length that its evidence asked for."""


class Search:
    """For the k nearest among some rows. A query is searched ever more widely until its evidence is content."""

    def __init__(self, shortlist: Shortlist, rows: Rows, k: int, among: Selection, target: float) -> None:
        self._shortlist, self._rows, self._k, self._among = shortlist, rows, k, among
        self._measure, self._homes, self._widest = shortlist.metric.measure, shortlist.homes, shortlist.widest
        self._allowed, self._is_partial, settings = among.mask, among.count < len(rows), shortlist.settings
        # Only an odd query can lie near a stray, but without residuals no query can be told from an odd one.
        self._usual_strays = shortlist.strays[: 0 if settings.usual_residual else None]
        self._overlooks = bool(len(self._usual_strays)) or settings.covered < len(rows)
        self._plan = Plan(shortlist, rows, k, among, target)
        self._opening = self._plan.opening()

    def nearest(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Distances and ids, nearest first."""
        if self._plan.scans:
            return self._scan(queries)
        if len(queries) == 1:
            (proposal,) = self._shortlist.open(queries, self._opening, self._plan.selection)
            found = self._found(queries, proposal, self._allowed)
            return (found[0], found[1]) if found else self._scan(queries)
        distances, ids = np.empty((len(queries), self._k), np.float32), np.empty((len(queries), self._k), np.int64)
        doubtful = []

        def search_for(part: slice) -> None:
            proposals = self._shortlist.open(queries[part], self._opening, self._plan.selection)
            for number, proposal in enumerate(proposals, part.start):
                if found := self._found(queries[number : number + 1], proposal, self._allowed):
                    distances[number], ids[number], _, _ = found
                else:
                    doubtful.append(number)

        each = max(len(queries) / worker_count(), _THREAD_COST / self._plan.cost(*self._plan.usual))
        map_blocks(search_for, len(queries), math.ceil(min(each, 256, _BATCH_CANDIDATES / self._opening.effort.length)))
        if doubtful:  # together, so that each row is read once for many
            distances[doubtful], ids[doubtful] = self._scan(read_only(queries[doubtful]))
        return distances, ids

    def without(self, query: np.ndarray, absent: np.ndarray) -> Found:
        """What the search for one query would find if the `absent` rows were not there."""
        allowed, found = self._among.mask.copy(), None
        allowed[absent] = False
        if not self._plan.scans:
            (proposal,) = self._shortlist.open(query, self._plan.opening(len(absent)), self._plan.selection)
            found = self._found(query, proposal, read_only(allowed), len(absent))
        if found:
            return found
        rows = np.flatnonzero(allowed)
        distances = self._measure(query, self._rows.matrix, rows)
        return *nearest_of(distances, rows, self._rows.ids, self._k), *self._plan.usual

    def _scan(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return scan(self._shortlist.metric, self._rows, queries, self._k, self._among, self._rows.ids)

    def _found(self, query: np.ndarray, proposal: Proposal, allowed: np.ndarray, absent: int = 0) -> Found | None:
        """None where only a scan would be safe. `allowed` is a mask of rows, which may leave some `absent`."""
        plan, residual, is_partial = self._plan, proposal.residuals.item(), self._is_partial or absent > 0
        length, longest = plan.unusual_lengths if residual >= plan.unusual_from else plan.lengths
        breadth, tenth = proposal.breadth, math.inf
        rows = candidates.usable(proposal.rows, allowed, is_partial, length, self._homes)
        distances = self._measure(query, self._rows.matrix, rows)
        while True:
            best, ids, depths = evidence.judged(
                distances, rows, self._rows.ids, self._k, plan.demands.witnesses, self._homes, proposal.lists,
                self._widest,
            )  # fmt: skip
            if not (needs := self._needs(depths, len(rows), length, residual, tenth)):
                return None
            needed_breadth, needed_length, is_odd, tenth = needs
            is_at_hand = needed_length <= longest * (1 if is_odd else plan.reserve.tolerance)
            is_wide = needed_breadth <= breadth or breadth >= self._widest
            if is_wide and (needed_length <= length or (is_at_hand and length >= longest)):
                if is_odd or self._overlooks:
                    self._complete(query, best, ids, rows, allowed, is_odd)
                return best, ids, needed_breadth, needed_length
            breadth, length = min(_raised(breadth, needed_breadth), self._widest), _raised(length, needed_length)
            if plan.cost(breadth, length) > plan.scan_cost:
                return None
            if is_short := length > longest and not is_at_hand:
                longest = math.ceil(_LENGTHENING * length) + plan.reserve.extra
            if is_short or not is_wide:
                effort = Effort(breadth, plan.asked(longest, absent))
                proposal = self._shortlist.widen(query, proposal, effort, plan.selection)
            length = min(length, longest)
            rows, distances, unknown, places = candidates.further(
                proposal.rows, allowed, is_partial, length, self._homes, rows, distances
            )
            distances.put(places, self._measure(query, self._rows.matrix, unknown))

    def _needs(
        self, depths: evidence.Depths, count: int, length: int, residual: float, last_tenth: float
    ) -> tuple[float, float, bool, float] | None:
        """The breadth and length that `count` candidates call for, whether the query is odd, and its tenth distance."""
        demands, shortlist = self._plan.demands, self._shortlist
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
        least = self._plan.least_if_odd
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
