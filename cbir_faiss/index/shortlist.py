"""A FAISS index that proposes candidate rows, with the effort that calibration found it to need."""

import dataclasses
import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple

import numpy as np

from cbir_faiss.index.rows import Selection
from cbir_faiss.metrics import Metric

BYTE_COST = 0.055
"""Nanoseconds to scan a byte of an inverted list. Costs only rank settings, so a rough model is enough."""
CONTENT_AT_ONCE = 0.7
"""The share of queries whose first lists should be enough, since to widen a search takes another call of FAISS."""
_USUAL_QUANTILE, _STRAY_QUANTILE, _STRAY_FACTOR = 0.9, 0.9998, 2.0


class Effort(NamedTuple):
    breadth: int
    """`nprobe` or `efSearch`. 0 where only a full scan reaches the recall target."""
    length: int
    """Candidates to re-rank."""

    def times(self, factor: float) -> Effort:
        return Effort(math.ceil(factor * self.breadth), math.ceil(factor * self.length))


class Opening(NamedTuple):
    """How a search begins. Only an index that `adapts` looks beyond `effort`."""

    effort: Effort
    margin: float
    """Unless it is 0, a query gets the lists that score within so much of its best, times the root of its residual."""
    tiers: np.ndarray
    """A row for each tier of queries: its least residual, and a factor for the lists that a margin gives it."""
    unusual: tuple[float, int]
    """The least residual of an unusual query, and the length that it gets in place of the effort's."""


class Proposal(NamedTuple):
    """What FAISS proposes for some queries. Each array has one row per query."""

    rows: np.ndarray
    """Row numbers, the likeliest first, padded with −1. A row that is in two lists may stand twice."""
    scores: np.ndarray
    lists: np.ndarray
    """The lists that were probed, the likeliest first, padded with −1. An index without lists gives no columns."""
    breadth: int
    """The greatest of any query."""
    residuals: np.ndarray
    """How much of each query the index cannot represent, as a squared length."""
    points: np.ndarray
    """The queries as FAISS took them."""

    def each(self) -> list[Proposal]:
        """One for each query."""
        rows, scores, lists, breadth, residuals, points = self
        breadths = (breadth - (lists < 0).sum(axis=1)).tolist()
        parts = ((slice(place, place + 1), own) for place, own in enumerate(breadths))
        return [
            Proposal(rows[one], scores[one], lists[one, :own], own, residuals[one], points[one]) for one, own in parts
        ]


@dataclasses.dataclass
class Settings:
    factory: str
    """The kind of index, in FAISS's factory notation."""
    metric: str
    embedding_version: int
    covered: int = 0
    """The index holds the rows before this one. Its labels are row numbers."""
    trained_at: int = 0
    calibrated_at: int = 0
    calibrated_rows: int = 0
    """`calibrated_at` counts the live rows, and this all rows. It is 0 in files that kept no residuals."""
    efforts: dict[int, Effort] = dataclasses.field(default_factory=dict)
    """For k = 10 and 100: what would reach the target if every query were given the same."""
    openings: dict[int, Effort] = dataclasses.field(default_factory=dict)
    """For the same k: the effort with which a search begins. Without them, it begins with `efforts`."""
    margins: dict[int, float] = dataclasses.field(default_factory=dict)
    """For the same k: the `Opening.margin`."""
    strictness: dict[int, float] = dataclasses.field(default_factory=dict)
    """How many times as deep as usual a search must look."""
    recall: dict[int, float] = dataclasses.field(default_factory=dict)
    """Measured with the real search, for k = 1, 10 and 100."""
    reach: float = 0.0
    """A query whose tenth neighbour lies farther than this is unlike those that calibration saw."""
    usual_residual: float = 0.0
    """Nine in ten of the training rows have a smaller one."""
    stray_residual: float = 0.0
    """A row with a larger one is a stray."""
    strays_at_training: int = 0


def effort_for(k: int, calibrated: dict[int, Effort]) -> Effort:
    """Between and past the calibrated values of k, effort follows a power law."""
    low, high = calibrated[10], calibrated[100]
    if k <= 10:
        return low
    if not (low.breadth and high.breadth):
        return Effort(0, 0)
    if k > 100:
        return Effort(math.ceil(high.breadth * math.sqrt(k / 100)), math.ceil(high.length * k / 100))
    share = math.log10(k / 10)
    breadth, length = (round(a * (b / a) ** share) for a, b in zip(low, high, strict=True))
    return Effort(breadth, max(length, k))


def margin_at(k: int, calibrated: dict[int, float]) -> float:
    """Past the calibrated values of k, queries differ less in what they need, and get no margin."""
    low, high = calibrated.get(10, 0.0), calibrated.get(100, 0.0)
    if k <= 10:
        return low
    return low + (high - low) * math.log10(k / 10) if k <= 100 and low and high else 0.0


class Shortlist(ABC):
    takes_selections: ClassVar[bool] = False
    """Whether `propose` can keep to a selection. FAISS supports that for some kinds of index only."""
    adapts: ClassVar[bool] = False
    """Whether `open` gives each query an effort of its own."""
    gap_scale = 0.0
    """One over the embedded rows' variance, where residuals are measured as a share of that."""

    def __init__(self, metric: Metric, index: Any, settings: Settings) -> None:
        self.metric = metric
        self.index = index
        """The `faiss.Index`."""
        self.settings = settings
        self.strays = np.empty(0, np.int64)
        """The rows, ascending, that the index represents so poorly that it may not propose them when it should."""

    def extend(self, matrix: np.ndarray) -> None:
        """Add the rows of `matrix` that are not yet covered, and note the strays among them."""
        start = self.settings.covered
        if start == len(matrix):
            return
        residuals = self._take_in(matrix)
        if not start:
            usual, rare = np.quantile(residuals, [_USUAL_QUANTILE, _STRAY_QUANTILE]).tolist()
            # The multiple catches a foreign minority among the training rows, which would set the rare value itself.
            self.settings.usual_residual, self.settings.stray_residual = usual, min(rare, _STRAY_FACTOR * usual)
        self.strays = np.append(self.strays, start + np.flatnonzero(residuals > self.settings.stray_residual))
        if not start:
            self.settings.strays_at_training = len(self.strays)
        self.__dict__.pop("homes", None)

    @functools.cached_property
    def homes(self) -> np.ndarray:
        """The two inverted lists of each covered row, which may be the same. It is empty for other kinds of index."""
        return self._homes()

    @functools.cached_property
    def widest(self) -> int:
        return max(self.breadths())[0]

    @abstractmethod
    def _take_in(self, matrix: np.ndarray) -> np.ndarray:
        """Add the rows that are not yet covered, and return their residuals."""

    @abstractmethod
    def _homes(self) -> np.ndarray: ...

    @abstractmethod
    def propose(self, queries: np.ndarray, effort: Effort, among: Selection | None = None) -> Proposal:
        """The same effort for all. See `takes_selections` for `among`."""

    def open(self, queries: np.ndarray, opening: Opening, among: Selection | None) -> list[Proposal]:
        """The first proposal for each query."""
        proposal = self.propose(queries, opening.effort, among)
        return [proposal] if len(queries) == 1 else proposal.each()

    def widen(self, query: np.ndarray, known: Proposal, effort: Effort, among: Selection | None) -> Proposal:
        """A greater effort for one query, which may build on what is `known`."""
        return self.propose(query, effort, among)

    def margin_for(self, queries: np.ndarray, breadths: np.ndarray) -> tuple[float, int]:
        """How to give most of these queries the breadth that they need at once: a margin, and the usual breadth.

        The more lists score nearly as well as a query's best, the more it needs. A margin of 0 treats all alike.
        """
        return 0.0, math.ceil(np.quantile(breadths, CONTENT_AT_ONCE))

    @abstractmethod
    def breadths(self) -> Iterator[tuple[int, float]]:
        """Rising breadths to try, each with the longest list that it implies."""

    @abstractmethod
    def search_cost(self, breadth: int) -> float:
        """Roughly, in nanoseconds."""

    @property
    def is_extensible(self) -> bool:
        """False for an index that takes all its rows at once."""
        return True

    def arrays(self) -> dict[str, np.ndarray]:
        """What must be stored beside the FAISS index."""
        return {"strays": self.strays}


def ladder(first: int, last: int) -> Iterator[int]:
    while first < last:
        yield first
        first = math.ceil(first * 1.25)
    yield last


def training_rows(live_rows: np.ndarray, count: int) -> np.ndarray:
    """A seeded sample in random order."""
    return np.random.default_rng(0).choice(live_rows, min(count, len(live_rows)), replace=False)


def list_count(rows: int) -> int:
    """About 2√n, where FAISS compares a query with every centre. More lists scan fewer rows, but take longer there."""
    return min(64 * max(1, round(2 * math.sqrt(rows) / 64)), 16384)
