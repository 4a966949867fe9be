"""Finds the cheapest way in which a shortlist reaches a recall target, against exact search."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cbir_faiss.index.candidates import usable
from cbir_faiss.index.nearest import QUERY_BLOCK
from cbir_faiss.index.parallel import map_blocks
from cbir_faiss.index.planning import rerank_cost
from cbir_faiss.index.rows import Rows
from cbir_faiss.index.sampling import Sample, distinct_rows
from cbir_faiss.index.shortlist import Effort, Shortlist
from cbir_faiss.kernels import kernel

_KS = (10, 100)
_LONGEST = 20_000
_ALLOWANCES = {10: 0.6, 100: 0.35}
"""The share of the allowed misses that the sample may use. The absent rows toughen a top 100 less."""
_STRICTNESSES = (0.45, 0.52, 0.6, 0.7, 0.85, 1.0, 1.15, 1.3, 1.5, 1.75, 2.1, 2.6, 3.5)
_ROUND_COST, _ROUND_LENGTH = 25_000, 48
"""A search opens with lists worth so many nanoseconds and so many candidates, since a further round costs as much.

A third of those lists will do where a margin gives hard queries more.
"""
_USUAL_LENGTH = 0.4
"""A low quantile of the lengths that queries need, since lengthening seldom takes another call of FAISS."""
_SPARING_OPENINGS = (1.5, 2.5)
"""Only inverted lists give evidence of breadth, so other kinds of index begin with so many times the fixed effort."""
_OPENING_ALLOWANCE, _TOUGH_FROM = 0.8, 100_000
"""Among so many rows, the absent ones make the sample harder than real queries, and it may use all the misses."""
_FEWEST_QUERIES = 200
_NEVER = 2**31 - 1


class _Way(NamedTuple):
    opening: Effort
    margin: float
    strictness: float


class _Trial:
    """Where a sample's true neighbours stand among the candidates of one fixed effort."""

    def __init__(self, shortlist: Shortlist, rows: Rows, sample: Sample, effort: Effort) -> None:
        def for_queries(part: slice) -> np.ndarray:
            entries = shortlist.propose(sample.queries[part], effort).rows
            return _places(entries, rows.live, shortlist.homes, sample.nearest[part], sample.absent[part], _KS[-1])

        places = np.concatenate(map_blocks(for_queries, len(sample.queries), 2 * QUERY_BLOCK))
        self._places = {k: places[:, :k][sample.is_untied[:, :k]] for k in (1, *_KS)}

    def length_for(self, k: int, recall: float) -> int:
        places = self._places[k]
        return max(k, int(np.quantile(places, recall, method="inverted_cdf")) + 1)

    def recall(self, k: int, length: int) -> float:
        return float((self._places[k] < length).mean())


def calibrate(shortlist: Shortlist, rows: Rows, target: float) -> None:
    """Record in the shortlist's settings how searches begin, and the recalls that they then reach."""
    settings, sample = shortlist.settings, calibrate_efforts(shortlist, rows, target)
    settings.openings = dict(settings.efforts)
    settings.margins, settings.strictness = dict.fromkeys(_KS, 0.0), dict.fromkeys(_KS, 1.0)
    if sample is None:
        return
    for k in _KS:
        for way in _ways_to_search(shortlist, sample, k, target):
            settings.openings[k], settings.margins[k], settings.strictness[k] = way
            recalls = sample.searched(shortlist, k, target)[0]
            least = _least_recall(k, target, rows.live_count)
            if recalls[k] >= least and (k > 10 or recalls[1] >= target):
                break
        else:
            settings.efforts[k] = settings.openings[k] = Effort(0, 0)
            recalls = dict.fromkeys((1, k), 1.0)
        settings.recall |= recalls if k == 10 else {k: recalls[k]}


def _least_recall(k: int, target: float, count: int) -> float:
    return 1 - _OPENING_ALLOWANCE * (1 - target) if k == 10 and count < _TOUGH_FROM else target


def _ways_to_search(shortlist: Shortlist, sample: Sample, k: int, target: float) -> Iterator[_Way]:
    """From the cheapest on."""
    fixed = shortlist.settings.efforts[k]
    if fixed.breadth and len(shortlist.homes):
        breadths, lengths = sample.searched(shortlist, k, target)[1]
        # A search for more than ten is at least as strict as one for ten, so these needs include that strictness.
        known = max(shortlist.settings.strictness[10], 1)
        least = math.ceil(_ROUND_COST / shortlist.search_cost(1) / (3 if shortlist.adapts else 1))
        lowest = shortlist.settings.strictness[10] if k > 10 else 0 if shortlist.adapts else 1
        for strictness in (one for one in _STRICTNESSES if one >= lowest):
            needed = np.ceil(strictness / known * breadths).astype(np.int64).clip(min=least)
            margin, breadth = shortlist.margin_for(sample.queries, needed)
            length = math.ceil(math.sqrt(strictness / known) * np.quantile(lengths, _USUAL_LENGTH))
            yield _Way(Effort(max(breadth, least), max(length, _ROUND_LENGTH)), margin, strictness)
    yield from (_Way(fixed.times(factor), 0.0, 1.0) for factor in _SPARING_OPENINGS if fixed.breadth)


def _scanning() -> tuple[dict[int, Effort], dict[int, float]]:
    return dict.fromkeys(_KS, Effort(0, 0)), dict.fromkeys((1, *_KS), 1.0)


def _telling_sample(shortlist: Shortlist, rows: Rows, target: float) -> Sample | None:
    """None where only a scan will do, or the rows are too few or too much alike to estimate recall from."""
    if target == 1 or rows.live_count <= _FEWEST_QUERIES:
        return None
    # Small collections afford more queries, and strict targets need more.
    count = int(np.clip(1e8 / rows.live_count, 320, 1000) * np.clip(0.01 / (1 - target), 1, 4))
    sample = Sample(shortlist.metric, rows, distinct_rows(rows, count))
    return sample if sample.is_untied[:, 9].sum() >= _FEWEST_QUERIES else None


def calibrate_efforts(shortlist: Shortlist, rows: Rows, target: float) -> Sample | None:
    """Record the fixed efforts that reach the target, and their recalls. Returns the sample that showed it."""
    efforts, recalls = _scanning()
    if sample := _telling_sample(shortlist, rows, target):
        dim = rows.matrix.shape[1]
        shortlist.settings.reach = float(np.quantile(sample.truth[:, 9], 0.995, method="lower"))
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
            effort = Effort(breadth, int(min(affordable + sample.absent.max(), longest)))
            trial = _Trial(shortlist, rows, sample, effort)
            for k in _KS:
                length = max(trial.length_for(k, 1 - _ALLOWANCES[k] * (1 - target)), trial.length_for(1, target))
                cost = search_cost + length * rerank_cost(dim)
                if length <= min(affordable, longest) and cost < costs[k]:
                    costs[k], efforts[k] = cost, Effort(breadth, length)
                    recalls.update({at: trial.recall(at, length) for at in ((1, k) if k == _KS[0] else (k,))})
    settings = shortlist.settings
    settings.efforts, settings.recall = efforts, recalls
    settings.calibrated_at, settings.calibrated_rows = rows.live_count, len(rows)
    return sample


@kernel
def _places(
    entries: np.ndarray, live: np.ndarray, homes: np.ndarray, nearest: np.ndarray, absent: np.ndarray, k: int
) -> np.ndarray:
    places = np.full((len(entries), k), _NEVER)
    true_rank, is_partial = np.full(len(live), -1, np.int16), not live.all()
    for query in range(len(entries)):
        known = nearest[query, : absent[query] + k]
        for rank, row in enumerate(known):
            if row >= 0:
                true_rank[row] = rank
        place = 0
        for row in usable(entries[query : query + 1], live, is_partial, entries.shape[1], homes):
            if not 0 <= true_rank[row] < absent[query]:
                if true_rank[row] >= 0:
                    places[query, true_rank[row] - absent[query]] = place
                place += 1
        for row in known:
            true_rank[row] = -1
    return places
