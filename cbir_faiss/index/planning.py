"""How searches for k rows among a selection begin, and what going further would cost."""

import math
from typing import NamedTuple

from cbir_faiss.index.demands import Demands
from cbir_faiss.index.routing import NO_TIERS
from cbir_faiss.index.rows import Rows, Selection
from cbir_faiss.index.shortlist import Effort, Opening, Shortlist, effort_for, margin_at

_SELECTING_FROM = 1.25  # below it, a slightly longer list costs less than FAISS's look-ups in the selection
_AT_ONCE_COST = 8_000
"""A reserve that costs fewer nanoseconds is measured at once, since a third of the queries would come back for it."""
_CHEAP_COST, _CHEAP_ROWS, _CHEAP_FACTOR = 100_000, 100_000, 4
"""Nanoseconds that any odd query may spend among up to so many rows, whose few lists give the least evidence; and the
most that this may be as a multiple of the usual effort."""


class Reserve(NamedTuple):
    """FAISS is asked for more candidates than are measured, so that lengthening seldom needs it again."""

    factor: float
    extra: int
    tolerance: float
    """FAISS is not asked again for a search that needs no more than so many times the candidates that it gave."""


# An index that shows no lists gives less evidence, and looks as far as the number asked for makes it.
_WITH_LISTS, _WITHOUT_LISTS = Reserve(1.8, 15, 1.4), Reserve(3, 90, 1)


def rerank_cost(dim: int) -> float:
    """Nanoseconds for FAISS to keep a candidate and for us to measure it."""
    return 80 + 0.25 * dim


def _scan_cost(dim: int) -> float:
    return 3 + 0.12 * dim


class Plan:
    def __init__(self, shortlist: Shortlist, rows: Rows, k: int, among: Selection, target: float) -> None:
        settings, dim, has_lists = shortlist.settings, rows.matrix.shape[1], bool(len(shortlist.homes))
        self._shortlist, self.reserve = shortlist, _WITH_LISTS if has_lists else _WITHOUT_LISTS
        self._rerank_cost, self.scan_cost = rerank_cost(dim), among.count * _scan_cost(dim)
        thinning = max(settings.covered, len(rows)) / max(among.count, 1)
        selects = shortlist.takes_selections and thinning > _SELECTING_FROM
        self.selection: Selection | None = among if selects else None
        """For FAISS to keep to."""
        self._skipped = 1.0 if selects else thinning

        # The k nearest of one row in n lie where the n·k nearest of all rows do.
        openings, reach = settings.openings or settings.efforts, round(k * thinning)
        # Calibration may find that less will do, but it has seen no filter and no larger k.
        may_ease = shortlist.adapts and not selects and reach <= 100
        self.demands = Demands(settings, k, target, may_ease, has_lists and shortlist.metric.bounds_gaps)
        self._margin, breadth = margin_at(reach, settings.margins), effort_for(reach, openings).breadth
        length, longest = self._lengths(effort_for(k, openings).length, effort_for(k, settings.efforts).length)
        self.unusual_from, extra = self.demands.for_unusual() if shortlist.adapts else (math.inf, 0)
        self.lengths, self.unusual_lengths = (length, longest), (length + extra, longest + 2 * extra)
        """How many candidates to measure at first, and how many to have at hand."""

        # A graph is searched at least as widely as its list is long, so a narrower breadth would widen in vain.
        least = 0 if has_lists else length + self.reserve.extra
        self.usual = Effort(min(max(breadth, least), shortlist.widest), length)
        self.scans = not breadth or (thinning > 1.5 and self.scan_cost < self.cost(*self.usual))
        cheap = _CHEAP_COST * min(1, _CHEAP_ROWS / max(settings.covered, 1)) / self.cost(*self.usual)
        self.least_if_odd = self.usual.times(min(cheap, _CHEAP_FACTOR))

    def _lengths(self, opening: int, fixed: int) -> tuple[int, int]:
        length = max(opening, 2 * self.demands.witnesses)  # only a spare half can show that the nearest stand early
        longest = max(length, min(fixed, round(self.reserve.factor * length))) + self.reserve.extra
        return longest if (longest - length) * self._rerank_cost < _AT_ONCE_COST else length, longest

    def opening(self, absent: int = 0) -> Opening:
        first = Effort(self.usual.breadth, self.asked(self.lengths[1], absent))
        tiers = self.demands.head_starts() if self._margin else NO_TIERS
        return Opening(first, self._margin, tiers, (self.unusual_from, self.asked(self.unusual_lengths[1], absent)))

    def asked(self, length: int, absent: int) -> int:
        """FAISS also proposes rows that are not allowed, unless it keeps to the selection."""
        return min(math.ceil(length * self._skipped) + absent, self._shortlist.settings.covered)

    def cost(self, breadth: int, length: int) -> float:
        return self._shortlist.search_cost(breadth) + length * self._skipped * self._rerank_cost
