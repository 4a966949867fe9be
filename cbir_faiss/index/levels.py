"""Selecting the highest scores by counting, which vectorises where a heap or a sort would not."""

import numpy as np

from cbir_faiss.kernels import kernel

_HIGHEST = np.float32(3e38)


@kernel
def level_of(scores: np.ndarray, count: int, spare: int) -> np.float32:
    """A level that `count` scores reach, and no more than `spare` others unless they tie."""
    low, high = _HIGHEST, -_HIGHEST
    for place in range(len(scores)):
        low, high = min(low, scores[place]), max(high, scores[place])
    if count == 1 or count >= len(scores):
        return high if count == 1 else low
    for _ in range(32):
        middle = np.float32(0.5) * low + np.float32(0.5) * high
        above = _count_above(scores, middle)
        if count <= above <= count + spare:
            return np.nextafter(middle, _HIGHEST)
        low, high = (middle, high) if above > count else (low, middle)
    return low


@kernel
def leading(scores: np.ndarray, count: int) -> np.ndarray:
    """The places of the `count` highest scores, and maybe of a few more."""
    level, places, found = level_of(scores, count, count // 8), np.empty(len(scores) + 1, np.int64), 0
    for place in range(len(scores)):
        places[found] = place
        found += scores[place] >= level
    return places[:found]


@kernel
def count_within(scores: np.ndarray, leaders: int, margin: float) -> int:
    """How many scores lie within a margin of the mean of the highest few."""
    highest = np.full(min(leaders, len(scores)), -_HIGHEST, np.float32)
    for score in scores:
        if score > highest[0]:
            place = 0
            while place + 1 < len(highest) and score > highest[place + 1]:
                highest[place] = highest[place + 1]
                place += 1
            highest[place] = score
    return _count_above(scores, np.float32(highest.mean() - margin))


@kernel
def in_order(scores: np.ndarray, places: np.ndarray) -> np.ndarray:
    """The places, from the highest score down. Scores that are nearly equal may come in any order."""
    low, high = _HIGHEST, -_HIGHEST
    for place in places:
        low, high = min(low, scores[place]), max(high, scores[place])
    last = 4 * len(places)
    bins, starts = np.empty(len(places), np.int64), np.zeros(last + 2, np.int64)
    width = max(float(high) - float(low), 1e-30) / last
    for one in range(len(places)):
        bins[one] = min(max(int((high - scores[places[one]]) / width), 0), last)
        starts[bins[one] + 1] += 1
    for step in range(last):
        starts[step + 1] += starts[step]
    ordered = np.empty(len(places), np.int64)
    for one in range(len(places)):
        ordered[starts[bins[one]]] = places[one]
        starts[bins[one]] += 1
    return ordered


@kernel
def _count_above(scores: np.ndarray, level: np.float32) -> int:
    above = np.int32(0)
    for place in range(len(scores)):
        above = np.int32(above + (scores[place] > level))
    return int(above)
