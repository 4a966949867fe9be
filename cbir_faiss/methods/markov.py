"""Markov stationary features: MSF (Li et al., 2008) and its region-emphasised form (Islam and Hamid)."""

import dataclasses
from typing import NamedTuple

import numpy as np

from cbir_faiss.kernels import inner_kernel, kernel
from cbir_faiss.methods.color_bins import BinnedMethod, Levels, bin_areas, color_bins
from cbir_faiss.methods.context import ImageContext, shared
from cbir_faiss.metrics import ChiSquare

_REGIONS = 3
_DIRECTIONS = (
    (np.s_[:, :-1], np.s_[:, 1:]),
    (np.s_[:-1, :], np.s_[1:, :]),
    (np.s_[:-1, :-1], np.s_[1:, 1:]),
    (np.s_[:-1, 1:], np.s_[1:, :-1]),
)
_LANES = 16  # transition rows are padded to whole vectors


@dataclasses.dataclass(frozen=True)
class Msf(BinnedMethod):
    """π0 = diag(C) / trace(C), then π: the mean row of (I + P + … + Pⁿ) / (n + 1) (eq. 14, 15).

    The paper averages all rows and gives no n. Here the mean is over the colours that occur.
    """

    steps: int = 50

    name = "msf"
    finds = "Same colour borders"
    summary = "Which colours border on which, as a random walk over the picture."
    metric = ChiSquare()
    built_by_default = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_integers("steps", 0, 10_000)

    @property
    def dim(self) -> int:
        return 2 * self.bins

    def describe(self, context: ImageContext) -> np.ndarray:
        # The outermost region is the whole picture, so remsf's counts serve here too.
        colors, pairs, present = adjacent_pairs(context, self.levels, _REGIONS)
        return _features(colors, pairs[-1:], present[-1:], self.steps, self.bins)


@dataclasses.dataclass(frozen=True)
class Remsf(Msf):
    """MSF with P = P1·P2·P3 over nested centred rectangles, innermost first (eq. 19 to 21)."""

    regions: int = _REGIONS

    name = "remsf"
    finds = "Same borders, centre first"
    summary = "Which colours border on which, with the centre counting most."

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_integers("regions", 1, 16)

    def describe(self, context: ImageContext) -> np.ndarray:
        return _features(*adjacent_pairs(context, self.levels, self.regions), self.steps, self.bins)


@dataclasses.dataclass(frozen=True)
class Mdmsf(Msf):
    """MSF with a chain of its own for pairs side by side, stacked, and on each diagonal (after Lee et al., 2012)."""

    name = "mdmsf"
    finds = "Same borders, by direction"
    summary = "Which colours border on which, and in which direction."
    built_by_default = False

    @property
    def dim(self) -> int:
        return len(_DIRECTIONS) * super().dim

    def describe(self, context: ImageContext) -> np.ndarray:
        colors = np.flatnonzero(bin_areas(context, self.levels))
        numbered, size = colors.searchsorted(color_bins(context, self.levels)), len(colors)
        parts = []
        for first, second in _DIRECTIONS:
            counts = np.bincount((numbered[first] * size + numbered[second]).ravel(), minlength=size**2).reshape(
                size, size
            )
            pairs = (counts + counts.T).astype(np.int32)[None]
            parts.append(_features(colors, pairs, np.ones((1, size), bool), self.steps, self.bins))
        return np.concatenate(parts) / len(parts)


class Adjacency(NamedTuple):
    colors: np.ndarray
    """The n bins that occur."""
    pairs: np.ndarray
    """(regions, n, n): the symmetric counts C of adjacent pixels, innermost region first."""
    present: np.ndarray
    """(regions, n): whether the colour occurs in the region."""


@shared
def adjacent_pairs(context: ImageContext, levels: Levels, regions: int) -> Adjacency:
    return Adjacency(*_adjacent_pairs(color_bins(context, levels), bin_areas(context, levels), regions))


@kernel
def _adjacent_pairs(bins: np.ndarray, areas: np.ndarray, regions: int) -> tuple[np.ndarray, ...]:
    height, width = bins.shape
    colors, number, size = np.empty(len(areas), np.int64), np.empty(len(areas), np.uint16), 0
    for color in range(len(areas)):
        colors[size], number[color] = color, size
        size += areas[color] > 0
    numbered = np.empty_like(bins)
    for y in range(height):
        for x in range(width):
            numbered[y, x] = number[bins[y, x]]

    pairs = np.zeros((regions, size, size), np.int32)
    present = np.zeros((regions, size), np.bool_)
    counts = np.zeros((size, size), np.int32)
    inner_top, inner_left = height, width
    for region in range(regions):
        # Each region adds only the pairs that the one inside it lacks.
        top = height * (regions - 1 - region) // (2 * regions)
        left = width * (regions - 1 - region) // (2 * regions)
        for y in range(top, height - top):
            for down in range(2 if y + 1 < height - top else 1):
                across = 1 - down
                stop = width - left - across
                if inner_top <= y < height - inner_top - down:
                    _count_pairs(counts, numbered, y, down, left, inner_left)
                    _count_pairs(counts, numbered, y, down, width - inner_left - across, stop)
                else:
                    _count_pairs(counts, numbered, y, down, left, stop)
        for a in range(size):
            total = 0
            for b in range(size):
                pairs[region, a, b] = counts[a, b] + counts[b, a]
                total += pairs[region, a, b]
            present[region, a] = total > 0
        present[region, numbered[top, left]] = True  # a one-pixel region has no pairs
        inner_top, inner_left = top, left
    return colors[:size], pairs, present


@kernel
def _count_pairs(counts: np.ndarray, numbered: np.ndarray, y: int, down: int, start: int, stop: int) -> None:
    across = np.uint64(1 - down)
    for x in range(np.uint64(start), np.uint64(stop)):
        counts[numbered[y, x], numbered[y + down, x + across]] += 1


@kernel
def _features(colors: np.ndarray, pairs: np.ndarray, present: np.ndarray, steps: int, bins: int) -> np.ndarray:
    size = len(colors)
    transitions = _transitions(pairs, present)
    width = transitions.shape[2]
    walk, following, visits = np.empty(width, np.float32), np.empty(width, np.float32), np.empty(width, np.float32)
    for b in range(width):
        walk[b] = visits[b] = 1 / size if b < size else 0
    for _ in range(steps):
        for region in range(len(transitions)):
            for b in range(width):
                following[b] = 0
            for a in range(0, transitions.shape[1], 4):
                w0, w1, w2, w3 = walk[a], walk[a + 1], walk[a + 2], walk[a + 3]
                for b in range(len(walk)):
                    following[b] += (
                        w0 * transitions[region, a, b]
                        + w1 * transitions[region, a + 1, b]
                        + w2 * transitions[region, a + 2, b]
                        + w3 * transitions[region, a + 3, b]
                    )
            walk, following = following, walk
        for b in range(width):
            visits[b] += walk[b]

    trace = 0
    for a in range(size):
        trace += pairs[-1, a, a]
    features = np.zeros(2 * bins, np.float32)
    for a in range(size):
        # A one-pixel picture has no pairs, and takes its histogram.
        features[colors[a]] = 1 if size == 1 else pairs[-1, a, a] / max(trace, 1)
        features[bins + colors[a]] = visits[a] / (steps + 1)
    return features


@inner_kernel
def _transitions(pairs: np.ndarray, present: np.ndarray) -> np.ndarray:
    """C with rows normalised. A row without pairs is uniform over the region's colours (eq. 19)."""
    regions, size = present.shape
    transitions = np.zeros((regions, -(-size // 4) * 4, -(-size // _LANES) * _LANES), np.float32)
    for region in range(regions):
        uniform = np.float32(1 / present[region].sum())
        for a in range(size):
            total = np.float32(pairs[region, a].sum())
            for b in range(size):
                count = np.float32(pairs[region, a, b])
                transitions[region, a, b] = count / total if total else uniform * present[region, b]
    return transitions
