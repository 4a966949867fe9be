"""How far a search must look: at first, by its query's residual, and then by the evidence of its candidates."""

import bisect
import math

import numpy as np

from cbir_faiss.index.shortlist import Effort, Settings

_LIST_DEPTHS, _PLACE_DEPTHS = 11.0, 10.0
"""At a target of 0.99, a search must reach this many times as deep as its nearest candidates lay."""
_AFTER_MARGIN = 0.75
"""A familiar query whose lists were chosen by a margin needs only this share of that depth in lists."""
_TRUST = 0.5
"""A strictness below 1 was found with familiar queries. Unfamiliar ones get it to this power, and odd ones get 1."""
_BLIND_FROM = 30
"""In a faithful index, a greater depth in places shows that it has dropped axes which matter to an odd query. Its
centres lack them too, so the excess counts as a depth in lists."""
_ROUGH = Effort(6, 20)
"""An odd query counts so much of a depth twice, in lists and in places. More shows the difficulty itself."""
_ALIEN_FACTOR = 2
"""A query whose residual is so many times a stray's has nothing in common with the rows."""
_HEAD_START, _UNUSUAL_HEAD_START = 0.85, 1.4
"""Queries that must look deeper begin with more lists, by these factors on the root of how much deeper."""
_STRANDED_FROM, _STRANDED_WHOLLY, _LEAST_SPREAD = 1.2, 2.4, 0.25
"""As multiples of the gap to a usual row of a query's nearest list. A list's spread counts as at least that share of
the rows' variance, since in few dimensions lists are tight, and yet their order holds far beyond them."""
_ALL_UNFAMILIAR = -1e30, 1e30, 1e30
"""The limits for an index that keeps no residuals. Kernels take no infinite floats."""

FAMILIAR, UNFAMILIAR, UNUSUAL, ALIEN = range(4)
"""Tiers of queries, by how well the index represents them."""


class Demands:
    def __init__(self, settings: Settings, k: int, target: float, may_ease: bool, is_faithful: bool) -> None:
        """Only with `may_ease` does a strictness below 1 count.

        An index `is_faithful` if it has lists, and its embedding bounds the metric.
        """
        self._blind_from = _BLIND_FROM if is_faithful else math.inf
        self.witnesses = max(20, k + min(k, 100))
        usual, stray = settings.usual_residual, settings.stray_residual
        self._limits = (usual, (usual + stray) / 2, _ALIEN_FACTOR * stray) if usual > 0 < stray else _ALL_UNFAMILIAR
        """The least residual of each tier after the first."""
        self._spread = max(usual, _LEAST_SPREAD)
        calibrated = max(settings.strictness.get(10, 1), settings.strictness.get(100, 1) if k > 10 else 0)
        self._full = _depths(max(calibrated, 1), target)
        self._wary = _depths(max(calibrated, calibrated**_TRUST), target) if may_ease else self._full
        self._eased = _depths(calibrated, target, _AFTER_MARGIN) if may_ease else self._full

    def head_starts(self) -> np.ndarray:
        """As `Opening.tiers`."""
        wary, full = (math.sqrt(lists / self._eased[0]) for lists, _ in (self._wary, self._full))
        factors = max(1, _HEAD_START * wary), _UNUSUAL_HEAD_START * full
        return np.column_stack([self._limits[:2], factors])

    def for_unusual(self) -> tuple[float, int]:
        """The least residual of an unusual query, and about how many more candidates it will need."""
        return self._limits[UNUSUAL - 1], math.ceil(self._full[1] * _ROUGH.length)

    def tier(self, residual: float) -> int:
        return bisect.bisect(self._limits, residual)

    def share_of_lists(self, gap: float, residual: float) -> float:
        """For a query whose k-th nearest lies at this squared gap, in the units of residuals.

        A query is stranded when its own cluster holds fewer than k rows. All other centres are then about equally far,
        and the few rows that stand out lie in any of their lists, which its candidates' depths do not show.
        """
        excess = gap / (residual + self._spread) - _STRANDED_FROM
        return min(excess / (_STRANDED_WHOLLY - _STRANDED_FROM), 1) ** 2 if excess > 0 else 0

    def needs(self, list_depth: float, depth: float, tier: int, is_odd: bool) -> tuple[float, float]:
        """In lists and in usable candidates, given the depths of `evidence.judged`."""
        if is_odd:
            list_depth += min(list_depth, _ROUGH.breadth) + max(depth - self._blind_from, 0)
            depth += min(depth, _ROUGH.length)
        lists, places = self._full if is_odd else self._wary if tier > FAMILIAR else self._eased
        return lists * list_depth, self.witnesses + places * depth


def _depths(strictness: float, target: float, share_of_lists: float = 1) -> tuple[float, float]:
    """In lists and in places. Collections differ far more in the first, so strictness counts more there."""
    for_target = (0.01 / max(1 - target, 1e-6)) ** 0.4
    return for_target * strictness * share_of_lists * _LIST_DEPTHS, for_target * math.sqrt(strictness) * _PLACE_DEPTHS
