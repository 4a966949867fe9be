"""Finds the cheapest effort at which a shortlist reaches a recall target, against exact search.

A stored row is an easy query, because its near-copies are its neighbours. So each sampled row's nearest
rows are treated as absent, and the ones after them are the truth to find.
"""

import math

import numpy as np

from cbir_faiss.index.nearest import QUERY_BLOCK, scan
from cbir_faiss.index.parallel import map_blocks
from cbir_faiss.index.rows import Rows
from cbir_faiss.index.shortlist import Effort, Shortlist
from cbir_faiss.kernels import kernel, read_only

_KS = (10, 100)
_LONGEST = 20_000
_MARGINS = {10: 0.6, 100: 0.35}
"""The share of the allowed misses that the sample may use. The absent rows toughen a top 100 less."""
_FEWEST_QUERIES = 200
_NEVER = 2**31 - 1


def rerank_cost(dim: int) -> float:
    """Nanoseconds for FAISS to keep a candidate and for us to measure it."""
    return 80 + 0.25 * dim


def scan_cost(dim: int) -> float:
    return 3 + 0.12 * dim


class _Sample:
    def __init__(self, shortlist: Shortlist, rows: Rows, target: float) -> None:
        self._shortlist, self._live = shortlist, rows.live
        # Small collections afford more queries, and strict targets need more.
        count = int(np.clip(1e8 / rows.live_count, 320, 1000) * np.clip(0.01 / (1 - target), 1, 4))
        pool = rows.matrix[np.random.default_rng(1).permutation(np.flatnonzero(rows.live))[: 16 * count]]
        # Copies of one row would all ask the same question.
        distinct = np.unique(pool @ np.sqrt(np.arange(1, pool.shape[1] + 1)), return_index=True)[1]
        self.queries = read_only(pool[np.sort(distinct)[:count]])
        horizon = int(np.clip(rows.live_count // 500, 100, 2000))
        distances, self._nearest = scan(
            shortlist.metric,
            rows,
            self.queries,
            horizon + _KS[-1] + 1,
            rows.everything,
            read_only(np.arange(len(rows))),
        )
        # A near-copy is much closer than the rows at the horizon. A few rows always count as such.
        excess = distances - distances[:, :1]
        fewest = int(np.clip(math.sqrt(rows.live_count) / 10, 2, 20))
        self._absent = (excess < excess[:, horizon : horizon + 1] / 3).sum(axis=1).clip(fewest, horizon)
        # Among rows tied past the end of what we looked at, any is as good as another.
        truth = np.take_along_axis(distances, self._absent[:, None] + np.arange(_KS[-1]), axis=1)
        self._counted = truth < distances[:, -1:]
        self.reach = float(np.quantile(truth[:, _KS[0] - 1], 0.995, method="lower"))

    @property
    def is_telling(self) -> bool:
        """False where the rows are too few, or too much alike, to estimate recall from."""
        return self._counted[:, _KS[0] - 1].sum() >= _FEWEST_QUERIES

    def places(self, effort: Effort) -> np.ndarray:
        """(queries, 100): where each true neighbour stands among the candidates."""

        def for_queries(part: slice) -> np.ndarray:
            candidates = self._shortlist.candidates(self.queries[part], effort)
            return _places(candidates, self._live, self._nearest[part], self._absent[part], _KS[-1])

        return np.concatenate(map_blocks(for_queries, len(self.queries), 2 * QUERY_BLOCK))

    def most_absent(self) -> int:
        return int(self._absent.max())

    def length_for(self, places: np.ndarray, k: int, recall: float) -> int:
        counted = places[:, :k][self._counted[:, :k]]
        return max(k, int(np.quantile(counted, recall, method="inverted_cdf")) + 1) if len(counted) else k

    def recall(self, places: np.ndarray, k: int, length: int) -> float:
        counted = places[:, :k][self._counted[:, :k]]
        return float((counted < length).mean()) if len(counted) else 1.0


def calibrate(shortlist: Shortlist, rows: Rows, target: float) -> None:
    """Record efforts and estimated recalls in the shortlist's settings."""
    efforts, recalls = dict.fromkeys(_KS, Effort(0, 0)), dict.fromkeys((1, *_KS), 1.0)
    if target < 1 and rows.live_count > _FEWEST_QUERIES and (sample := _Sample(shortlist, rows, target)).is_telling:
        dim, shortlist.settings.reach = rows.matrix.shape[1], sample.reach
        # Small collections should still go through FAISS, so a full scan counts as dearer than it is.
        costs = dict.fromkeys(_KS, rows.live_count * rerank_cost(dim) + 1e6)
        rungs = list(shortlist.breadths())
        for breadth, longest in rungs:
            search_cost = shortlist.search_cost(breadth)
            affordable = int(min((max(costs.values()) - search_cost) / rerank_cost(dim), _LONGEST))
            if affordable < _KS[0]:
                break
            if breadth != rungs[-1][0]:  # long lists are slow to try, and a wider search would do better than they
                affordable = min(affordable, 200 + int(2 * search_cost / rerank_cost(dim)))
            places = sample.places(Effort(breadth, int(min(affordable + sample.most_absent(), longest))))
            for k in _KS:
                length = max(
                    sample.length_for(places, k, 1 - _MARGINS[k] * (1 - target)), sample.length_for(places, 1, target)
                )
                cost = search_cost + length * rerank_cost(dim)
                if length <= min(affordable, longest) and cost < costs[k]:
                    costs[k], efforts[k] = cost, Effort(breadth, length)
                    recalls.update({at: sample.recall(places, at, length) for at in ((1, k) if k == _KS[0] else (k,))})
    settings = shortlist.settings
    settings.efforts, settings.recall, settings.calibrated_at = efforts, recalls, rows.live_count


@kernel
def _places(candidates: np.ndarray, live: np.ndarray, nearest: np.ndarray, absent: np.ndarray, k: int) -> np.ndarray:
    places = np.full((len(candidates), k), _NEVER)
    true_rank = np.full(len(live), -1, np.int16)
    for query in range(len(candidates)):
        known = nearest[query, : absent[query] + k]
        for rank, row in enumerate(known):
            if row >= 0:
                true_rank[row] = rank
        place = 0
        for row in candidates[query]:
            if row >= 0 and live[row] and not 0 <= true_rank[row] < absent[query]:
                if true_rank[row] >= 0:
                    places[query, true_rank[row] - absent[query]] = place
                place += 1
        for row in known:
            true_rank[row] = -1
    return places
