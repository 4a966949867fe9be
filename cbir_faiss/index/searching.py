"""Approximate search: FAISS proposes, the true metric decides, and each query's evidence says how far to look."""

import math
from typing import NamedTuple

import numpy as np

from cbir_faiss.arguments import worker_count
from cbir_faiss.index import candidates, evidence
from cbir_faiss.index.demands import Demands, Tier
from cbir_faiss.index.nearest import nearest_of, scan
from cbir_faiss.index.parallel import map_blocks
from cbir_faiss.index.rows import Rows, Selection
from cbir_faiss.index.shortlist import Effort, Opening, Proposal, Shortlist, effort_for, margin_at
from cbir_faiss.kernels import read_only

_BATCH_CANDIDATES = 2**19
_THREAD_COST = 150_000
"""Less work than this, in the units of `rerank_cost`, does not pay for a thread."""
_SELECTING_FROM = 1.25  # below it, a slightly longer list costs less than FAISS's look-ups in the selection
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
_WITH_LISTS, _WITHOUT_LISTS = _Reserve(1.8, 15, 1.4), _Reserve(3, 90, 1)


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
        self._rerank_cost, self._scan_cost = rerank_cost(dim), among.count * scan_cost(dim)
        self._allowed = among.mask, among.count < len(rows)
        self._reserve = reserve = _WITH_LISTS if len(shortlist.homes) else _WITHOUT_LISTS
        # The k nearest of one row in n lie where the n·k nearest of all rows do.
        openings, reach = settings.openings or settings.efforts, round(k * thinning)
        # Calibration may find that less will do, but it has seen no filter, no larger k and few unfamiliar queries.
        self._demands = demands = Demands(settings, k, target, shortlist.adapts and not selects and reach <= 100)
        breadth = effort_for(reach, openings).breadth
        # Only a spare half can show that the nearest stand early.
        length = max(effort_for(k, openings).length, 2 * demands.witnesses)
        longest = max(length, min(effort_for(k, settings.efforts).length, round(reserve.factor * length)))
        # A graph is searched at least as widely as its list is long, so a narrower breadth would widen in vain.
        least = 0 if len(shortlist.homes) else length + reserve.extra
        self._usual = usual = Effort(min(max(breadth, least), shortlist.widest), length)
        self._scans = not breadth or (thinning > 1.5 and self._scan_cost < self._cost(*usual))
        cheap = _CHEAP_COST * min(1, _CHEAP_ROWS / max(settings.covered, 1)) / self._cost(*usual)
        self._least_if_odd = usual.times(min(cheap, _STEP))
        self._longest = longest + reserve.extra
        first = Effort(usual.breadth, self._asked(self._longest, 0))
        self._opening = Opening(first, margin_at(reach, settings.margins), demands.head_starts())

    def nearest(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Distances and ids, nearest first."""
        if self._scans:
            return self._scan(queries)
        if len(queries) == 1:
            (proposal,) = self._shortlist.open(queries, self._opening, self._selection)
            found = self._measured(queries, proposal, self._allowed)
            return nearest_of(found.distances, found.rows, self._rows.ids, self._k) if found else self._scan(queries)
        distances, ids = np.empty((len(queries), self._k), np.float32), np.empty((len(queries), self._k), np.int64)
        doubtful = []

        def search_for(part: slice) -> None:
            proposals = self._shortlist.open(queries[part], self._opening, self._selection)
            for number, proposal in enumerate(proposals, part.start):
                if found := self._measured(queries[number : number + 1], proposal, self._allowed):
                    distances[number], ids[number] = nearest_of(found.distances, found.rows, self._rows.ids, self._k)
                else:
                    doubtful.append(number)

        each = max(len(queries) / worker_count(), _THREAD_COST / self._cost(*self._usual))
        map_blocks(search_for, len(queries), math.ceil(min(each, 256, _BATCH_CANDIDATES / self._opening.effort.length)))
        if doubtful:  # together, so that each row is read once for many
            distances[doubtful], ids[doubtful] = self._scan(read_only(queries[doubtful]))
        return distances, ids

    def without(self, query: np.ndarray, absent: np.ndarray) -> Measured:
        """What the search for one query would measure if the `absent` rows were not there."""
        allowed, found = self._among.mask.copy(), None
        allowed[absent] = False
        if not self._scans:
            first = Effort(self._usual.breadth, self._asked(self._longest, len(absent)))
            (proposal,) = self._shortlist.open(query, self._opening._replace(effort=first), self._selection)
            found = self._measured(query, proposal, (read_only(allowed), True), len(absent))
        if found:
            return found
        rows = np.flatnonzero(allowed)
        return Measured(self._shortlist.metric.measure(query, self._rows.matrix, rows), rows, *self._usual)

    def _scan(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return scan(self._shortlist.metric, self._rows, queries, self._k, self._among, self._rows.ids)

    def _asked(self, length: int, spare: int) -> int:
        """FAISS also proposes rows that are not allowed, unless it keeps to the selection."""
        return min(math.ceil(length * self._skipped) + spare, self._shortlist.settings.covered)

    def _cost(self, breadth: int, length: int) -> float:
        return self._shortlist.search_cost(breadth) + length * self._skipped * self._rerank_cost

    def _measured(
        self, query: np.ndarray, proposal: Proposal, allowed: tuple[np.ndarray, bool], spare: int = 0
    ) -> Measured | None:
        """None where only a scan would be safe. `allowed` is a mask of rows, and whether it rules any out."""
        shortlist, tier = self._shortlist, self._demands.tier(proposal.residuals)
        breadth, length, longest, earlier, tenth = proposal.breadth, self._usual.length, self._longest, None, math.inf
        while True:
            rows = candidates.usable(proposal.rows, *allowed, length, shortlist.homes)
            distances = self._distances(query, rows, earlier)
            if not (needs := self._needs(distances, rows, proposal.lists, length, tier, tenth)):
                return None
            needed_breadth, needed_length, is_odd, tenth = needs
            is_at_hand = needed_length <= longest * (1 if is_odd else self._reserve.tolerance)
            is_wide = needed_breadth <= breadth or breadth >= shortlist.widest
            if is_wide and (needed_length <= length or (is_at_hand and length >= longest)):
                distances, rows = self._completed(query, distances, rows, allowed[0], is_odd)
                return Measured(distances, rows, needed_breadth, needed_length)
            breadth, length = min(_raised(breadth, needed_breadth), shortlist.widest), _raised(length, needed_length)
            if self._cost(breadth, length) > self._scan_cost:
                return None
            if is_short := length > longest and not is_at_hand:
                longest = math.ceil(_LENGTHENING * length) + self._reserve.extra
            if is_short or not is_wide:
                effort = Effort(breadth, self._asked(longest, spare))
                proposal = shortlist.widen(query, proposal, effort, self._selection)
            length, earlier = min(length, longest), (rows, distances)

    def _needs(
        self, distances: np.ndarray, rows: np.ndarray, lists: np.ndarray, length: int, tier: int, last_tenth: float
    ) -> tuple[float, float, bool, float] | None:
        """The breadth and length that the candidates call for, whether the query is odd, and its tenth distance."""
        shortlist, demands = self._shortlist, self._demands
        if len(rows) < 1.5 * demands.witnesses:  # a filter or removals have thinned them out
            return math.inf, math.inf, tier >= Tier.UNUSUAL, last_tenth
        list_depth, depth, tenth = evidence.depths(
            distances, rows, demands.witnesses, shortlist.homes, lists, shortlist.widest
        )
        is_far = tenth > shortlist.settings.reach
        # An embedding that does not bound its metric is fitted to near rows, and may put far ones in any order.
        if is_far and tier == Tier.ALIEN and not shortlist.metric.bounds_gaps:
            return None
        is_odd = is_far or tier >= Tier.UNUSUAL
        breadth, usable = demands.needs(list_depth, depth, tier, is_odd)
        if not is_odd:
            return breadth, usable * length / len(rows), False, tenth
        if not lists.size and tenth < last_tenth:  # a graph gives no depth, so it goes on while it finds nearer rows
            breadth = math.inf
        least = self._least_if_odd
        return max(breadth, least.breadth), max(usable * length / len(rows), least.length), True, tenth

    def _distances(
        self, query: np.ndarray, rows: np.ndarray, earlier: tuple[np.ndarray, np.ndarray] | None
    ) -> np.ndarray:
        if earlier is None:
            return self._shortlist.metric.measure(query, self._rows.matrix, rows)
        distances, unknown = candidates.recalled(rows, *earlier)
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
        beside = candidates.overlooked(strays[:stray_count], rows, settings.covered, allowed)
        more = self._shortlist.metric.measure(query, self._rows.matrix, beside)
        return np.concatenate([distances, more], axis=1), np.concatenate([rows, beside])


def _raised(current: int, needed: float) -> int:
    """Each round has its price, so a step is never small. The evidence of a narrow search is rough, so never huge."""
    if needed <= current:
        return current
    return math.ceil(min(max(_OVERSHOOT * needed, _LEAST_STEP * current), _STEP * current))
