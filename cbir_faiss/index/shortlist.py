"""A FAISS index that proposes candidate rows, with the effort that calibration found it to need."""

import dataclasses
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple

import numpy as np

from cbir_faiss.index.rows import Selection
from cbir_faiss.metrics import Metric

BYTE_COST = 0.055
"""Nanoseconds to scan a byte of an inverted list. Costs only rank settings, so a rough model is enough."""


class Effort(NamedTuple):
    breadth: int
    """`nprobe` or `efSearch`. 0 where only a full scan reaches the recall target."""
    length: int
    """Candidates to re-rank."""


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
    efforts: dict[int, Effort] = dataclasses.field(default_factory=dict)
    """For k = 10 and 100."""
    recall: dict[int, float] = dataclasses.field(default_factory=dict)
    """Estimated, for k = 1, 10 and 100."""
    reach: float = 0.0
    """A query whose tenth neighbour lies farther than this is unlike those that calibration saw."""

    def effort(self, k: int) -> Effort:
        """Between and past the calibrated values of k, effort follows a power law."""
        low, high = self.efforts[10], self.efforts[100]
        if k <= 10:
            return low
        if not (low.breadth and high.breadth):
            return Effort(0, 0)
        if k > 100:
            return Effort(math.ceil(high.breadth * math.sqrt(k / 100)), math.ceil(high.length * k / 100))
        share = math.log10(k / 10)
        breadth, length = (round(a * (b / a) ** share) for a, b in zip(low, high, strict=True))
        return Effort(breadth, max(length, k))


class Shortlist(ABC):
    takes_selections: ClassVar[bool] = False
    """Whether `candidates` can keep to a selection. FAISS supports that for some kinds of index only."""

    def __init__(self, metric: Metric, index: Any, settings: Settings) -> None:
        self.metric = metric
        self.index = index
        """The `faiss.Index`."""
        self.settings = settings

    @abstractmethod
    def extend(self, matrix: np.ndarray) -> None:
        """Add the rows of `matrix` that are not yet covered."""

    @abstractmethod
    def candidates(self, queries: np.ndarray, effort: Effort, among: Selection | None = None) -> np.ndarray:
        """(queries, length) row numbers, the likeliest first, padded with −1. See `takes_selections` for `among`."""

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
        return {}


def ladder(first: int, last: int) -> Iterator[int]:
    while first < last:
        yield first
        first = math.ceil(first * 1.25)
    yield last


def training_rows(live_rows: np.ndarray, count: int) -> np.ndarray:
    """A seeded sample in random order."""
    return np.random.default_rng(0).choice(live_rows, min(count, len(live_rows)), replace=False)


def list_count(rows: int) -> int:
    """About 2√n. More lists scan fewer rows, but cost as much again to choose from."""
    return min(64 * max(1, round(math.sqrt(rows) / 32)), 16384)
