"""Stored rows as queries whose exact answers are known, to measure recall with.

A stored row is an easy query, because its near-copies are its neighbours. So each sampled row's nearest
rows are treated as absent, and the ones after them are the truth to find.
"""

import math

import numpy as np

from cbir_faiss.index.nearest import QUERY_BLOCK, scan
from cbir_faiss.index.parallel import map_blocks
from cbir_faiss.index.rows import Rows
from cbir_faiss.index.searching import Search
from cbir_faiss.index.shortlist import Shortlist
from cbir_faiss.kernels import read_only
from cbir_faiss.metrics import Metric

CHECKED_QUERIES = 400
_DEEPEST = 100
_FALSE_ALARMS = 1e-5


class Sample:
    def __init__(self, metric: Metric, rows: Rows, queries: np.ndarray) -> None:
        self._rows, self.queries = rows, read_only(queries)
        horizon = min(int(np.clip(rows.live_count // 500, 100, 2000)), rows.live_count // 2)
        numbers = read_only(np.arange(len(rows)))
        distances, self.nearest = scan(metric, rows, self.queries, horizon + _DEEPEST + 1, rows.everything, numbers)
        # A near-copy is much closer than the rows at the horizon. A few rows always count as such.
        excess = distances - distances[:, :1]
        fewest = int(np.clip(math.sqrt(rows.live_count) / 10, 2, 10))
        self.absent = (excess < excess[:, horizon : horizon + 1] / 3).sum(axis=1).clip(fewest, horizon)
        """How many of each query's `nearest` are treated as absent."""
        self.truth = np.take_along_axis(distances, self.absent[:, None] + np.arange(_DEEPEST), axis=1)
        self.is_untied = self.truth < distances[:, -1:]
        """Among rows tied past the end of what we looked at, any is as good as another."""

    def searched(self, shortlist: Shortlist, k: int, target: float) -> tuple[dict[int, float], np.ndarray]:
        """What the real search for k rows reaches, at 1 and at k, and the breadth and length that each query needs."""
        search = Search(shortlist, self._rows, k, self._rows.everything, target)
        found, needs = np.empty((len(self.queries), k), np.float32), np.empty((len(self.queries), 2))

        def search_for(part: slice) -> None:
            for number in range(part.start, part.stop):
                query, absent = self.queries[number : number + 1], self.nearest[number, : self.absent[number]]
                found[number], _, needs[number, 0], needs[number, 1] = search.without(query, absent)

        map_blocks(search_for, len(self.queries), QUERY_BLOCK)
        # A distance may round differently in a batch than alone.
        limits = self.truth * np.float32(1 + 1e-6)
        recalls = {at: float((found[:, :at] <= limits[:, at - 1 : at]).mean()) for at in (1, k)}
        return recalls, needs.clip(1, len(self._rows)).T


def distinct_rows(rows: Rows, count: int) -> np.ndarray:
    """Copies of one row would all ask the same question."""
    pool = rows.matrix[np.random.default_rng(1).permutation(rows.everything.numbers)[: 16 * count]]
    distinct = np.unique(pool @ np.sqrt(np.arange(1, pool.shape[1] + 1)), return_index=True)[1]
    return pool[np.sort(distinct)[:count]]


def drawn_rows(rows: Rows, count: int) -> np.ndarray:
    """Independent draws, as `least_plausible_recall` assumes, and not the ones that calibration was fitted to."""
    return rows.matrix[np.random.default_rng(2).choice(rows.everything.numbers, count)]


def least_plausible_recall(target: float, count: int) -> float:
    """By Hoeffding's bound in its relative-entropy form, which holds even if each query finds all or nothing."""
    recalls = np.linspace(0, target, 10_001)[1:-1]
    entropy = recalls * np.log(recalls / target) + (1 - recalls) * np.log((1 - recalls) / max(1 - target, 1e-9))
    return float(recalls[count * entropy >= -math.log(_FALSE_ALARMS)].max(initial=0))
