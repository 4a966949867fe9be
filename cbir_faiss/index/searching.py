"""Approximate search: FAISS proposes, the true metric decides, and each query's evidence says how far to look."""

import math
from typing import NamedTuple

import numpy as np

from cbir_faiss.index import evidence
from cbir_faiss.index.nearest import Nearest, scan
from cbir_faiss.index.parallel import map_blocks
from cbir_faiss.index.rows import Rows, Selection
from cbir_faiss.index.shortlist import Effort, Proposal, Shortlist, effort_for
from cbir_faiss.kernels import read_only

_BATCH_CANDIDATES = 2**19
_SELECTING_FROM = 1.25  # below it, a slightly longer list costs less than FAISS's look-ups in the selection
_LIST_DEPTHS, _PLACE_DEPTHS = 11.0, 9.0
"""At a target of 0.99, a search must reach this many times as deep as its nearest candidates lay."""
_ROUGH = Effort(8, 60)
"""An unusual query counts so much of a depth twice, in lists and in places. More shows the difficulty itself."""
_ALIEN = 2
"""A query whose residual is so many times a stray's has nothing in common with the rows."""
_LEAST_STEP, _STEP, _OVERSHOOT = 1.4, 3, 1.1
_CHEAP_COST, _CHEAP_ROWS = 100_000, 100_000
"""Nanoseconds that any unusual query may spend among up to so many rows, whose few lists give the least evidence."""
_RESERVED_OPENINGS = 3
_RESERVE, _RESERVE_WITHOUT_LISTS = 30, 90
"""FAISS is asked for so many more candidates than are measured, so that lengthening seldom needs it again.

An index that shows no lists gives less evidence, and looks as far as the number asked for makes it.
"""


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
        self._reserve = _RESERVE if len(shortlist.homes) else _RESERVE_WITHOUT_LISTS
        self._witnesses = max(20, k + min(k, 100))
        calibrated = max(settings.strictness.get(10, 1), settings.strictness.get(100, 1) if k > 10 else 1)
        self._strictness = calibrated * (0.01 / max(1 - target, 1e-6)) ** 0.4
        self._rerank_cost, self._scan_cost = rerank_cost(dim), among.count * scan_cost(dim)
        # The k nearest of one row in n lie where the n·k nearest of all rows do.
        openings = settings.openings or settings.efforts
        breadth, length = effort_for(round(k * thinning), openings).breadth, effort_for(k, openings).length
        # Only a spare half can show that the nearest stand early.
        length = max(length, 2 * self._witnesses)
        self._longest = max(length, min(effort_for(k, settings.efforts).length, _RESERVED_OPENINGS * length))
        # A graph is searched at least as widely as its list is long, so a narrower breadth would widen in vain.
        least = 0 if len(shortlist.homes) else length + self._reserve
        self._opening = Effort(min(max(breadth, least), shortlist.widest), length)
        self._scans = not breadth or (thinning > 1.5 and self._scan_cost < self._cost(self._opening))

    def nearest(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Distances and ids, nearest first."""
        if self._scans:
            return self._scan(queries)
        nearest, doubtful = Nearest(len(queries), self._k), []

        def search_for(part: slice) -> None:
            proposals = self._propose(queries[part], self._opening)
            for place, number in enumerate(range(part.start, part.stop)):
                if found := self._measured(queries[number : number + 1], proposals.for_query(place), self._among.mask):
                    nearest.offer(number, found.distances, found.rows, self._rows.ids)
                else:
                    doubtful.append(number)

        map_blocks(search_for, len(queries), max(1, min(256, _BATCH_CANDIDATES // self._asked(self._opening).length)))
        distances, ids = nearest.sorted()
        if doubtful:  # together, so that each row is read once for many
            distances[doubtful], ids[doubtful] = self._scan(read_only(queries[doubtful]))
        return distances, ids

    def without(self, query: np.ndarray, absent: np.ndarray) -> Measured:
        """What the search for one query would measure if the `absent` rows were not there."""
        allowed, found = self._among.mask.copy(), None
        allowed[absent] = False
        if not self._scans:
            proposal = self._propose(query, self._opening, spare=len(absent))
            found = self._measured(query, proposal, read_only(allowed), len(absent))
        if found:
            return found
        rows = np.flatnonzero(allowed)
        return Measured(self._shortlist.metric.measure(query, self._rows.matrix, rows), rows, *self._opening)

    def _scan(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return scan(self._shortlist.metric, self._rows, queries, self._k, self._among, self._rows.ids)

    def _asked(self, effort: Effort, spare: int = 0) -> Effort:
        """FAISS also proposes rows that are not allowed, unless it keeps to the selection."""
        length = math.ceil((max(effort.length, self._longest) + self._reserve) * self._skipped) + spare
        return Effort(effort.breadth, min(length, self._shortlist.settings.covered))

    def _cost(self, effort: Effort) -> float:
        return self._shortlist.search_cost(effort.breadth) + effort.length * self._skipped * self._rerank_cost

    def _propose(self, queries: np.ndarray, effort: Effort, known: Proposal | None = None, spare: int = 0) -> Proposal:
        return self._shortlist.propose(queries, self._asked(effort, spare), self._selection, known)

    def _measured(self, query: np.ndarray, proposal: Proposal, allowed: np.ndarray, spare: int = 0) -> Measured | None:
        """None where only a scan would be safe."""
        shortlist, settings = self._shortlist, self._shortlist.settings
        effort, longest, last_tenth = self._opening, self._longest, math.inf
        residual, earlier = proposal.residuals.item(), None
        is_unusual = 0 < settings.usual_residual + settings.stray_residual < 2 * residual
        # An embedding that does not bound its metric is fitted to near rows, and may put far ones in any order.
        is_alien = 0 < _ALIEN * settings.stray_residual < residual and not shortlist.metric.bounds_gaps
        while True:
            rows, lists = evidence.usable(proposal.rows, allowed, effort.length), proposal.lists
            distances, is_odd = self._distances(query, rows, earlier), is_unusual
            if len(rows) < 1.5 * self._witnesses:  # a filter or removals have thinned them out
                breadth, length = math.inf, math.inf
            else:
                list_depth, depth, tenth = evidence.depths(
                    distances, rows, self._witnesses, shortlist.homes, lists, shortlist.widest
                )
                is_odd = is_unusual or tenth > settings.reach
                if is_alien and tenth > settings.reach:
                    return None
                if is_unusual:
                    list_depth, depth = list_depth + min(list_depth, _ROUGH.breadth), depth + min(depth, _ROUGH.length)
                breadth = self._strictness * _LIST_DEPTHS * list_depth
                if not lists.size:  # a graph gives no depth, so an odd query goes on while it finds nearer rows
                    breadth = math.inf if is_odd and tenth < last_tenth else 0
                length = (self._witnesses + self._strictness * _PLACE_DEPTHS * depth) * effort.length / len(rows)
                last_tenth = tenth
            if is_odd and earlier is None:
                factor = _CHEAP_COST * min(1, _CHEAP_ROWS / settings.covered) / self._cost(effort)
                breadth, length = max(breadth, factor * effort.breadth), max(length, factor * effort.length)
            if length <= effort.length and min(breadth, shortlist.widest) <= effort.breadth:
                return Measured(*self._completed(query, distances, rows, allowed, is_odd), breadth, length)
            wider = Effort(min(_raised(effort.breadth, breadth), shortlist.widest), _raised(effort.length, length))
            if self._cost(wider) > self._scan_cost:
                return None
            if wider.breadth > effort.breadth or wider.length > longest + self._reserve:
                longest = 2 * wider.length if wider.length > longest + self._reserve else longest
                proposal = self._propose(query, Effort(wider.breadth, longest), proposal, spare)
            effort, earlier = wider, (rows, distances)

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
        """With the rows that FAISS cannot be relied on to propose. Only an odd query can lie near a stray."""
        strays, covered = self._shortlist.strays, self._shortlist.settings.covered
        if not is_odd and self._shortlist.settings.usual_residual:  # without residuals, no query can be told apart
            strays = strays[:0]
        if not len(strays) and covered >= len(allowed):
            return distances, rows
        beside = evidence.overlooked(strays, rows, covered, allowed)
        more = self._shortlist.metric.measure(query, self._rows.matrix, beside)
        return np.concatenate([distances, more], axis=1), np.concatenate([rows, beside])


def _raised(current: int, needed: float) -> int:
    """Each round has its price, so a step is never small. The evidence of a narrow search is rough, so never huge."""
    if needed <= current:
        return current
    return math.ceil(min(max(_OVERSHOOT * needed, _LEAST_STEP * current), _STEP * current))
