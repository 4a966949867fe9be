"""Pairs that may be copies, each with rough warps. A picture gets only a few, however many look like it."""

import functools
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import faiss
import numpy as np

from cbir_faiss.collection.copies.crowds import told_apart
from cbir_faiss.collection.copies.linking import Links
from cbir_faiss.index import staleness
from cbir_faiss.index.parallel import in_steps
from cbir_faiss.index.shortlist import list_count
from cbir_faiss.kernels import read_only
from cbir_faiss.matching import fingerprints, placement
from cbir_faiss.matching.sketches import SIDE, VIEWS, are_mostly_plain, sketches_of
from cbir_faiss.progress import Progress

_NEIGHBORS, _PROBES = 6, 5
_KEPT, _CROWD = 2, 4
_BLOCK = 4096

type Pairs = dict[tuple[int, int], list[np.ndarray]]
"""Warps from the first picture to the second, as unit squares."""


def candidate_pairs(count: int, thumbnail: Callable[[int], bytes], progress: Progress) -> Pairs:
    with tempfile.TemporaryFile() as spill:
        sketches = _Sketches(np.memmap(spill, np.uint8, "w+", shape=(VIEWS * count, 3, SIDE, SIDE)), progress)
        in_steps("Reading thumbnails", functools.partial(sketches.draw, thumbnail), range(count), progress)
        progress("Finding candidates", 0, None)
        pairs, crowded = sketches.resembling()
    for pair, warp in told_apart(crowded, thumbnail, progress):
        pairs[pair] = [warp, *pairs.get(pair, ())[:1]]
    return pairs


class _Sketches:
    def __init__(self, rows: np.ndarray, progress: Progress) -> None:
        self._rows, self._boxes, self._progress = rows, np.zeros((len(rows), 4)), progress

    def draw(self, thumbnail: Callable[[int], bytes], number: int) -> None:
        for row, view in enumerate(sketches_of(thumbnail(number)), VIEWS * number):
            self._rows[row], self._boxes[row] = view

    def resembling(self) -> tuple[Pairs, list[int]]:
        """Each picture's closest pairs, and the pictures that are too plain or too alike for sketches to choose."""
        drawn = np.flatnonzero(self._boxes[:, 2])
        # Shapes find copies among like-coloured pictures; colours still find them after a crop shifts the shapes.
        indexes = [self._index(fingerprint, drawn) for fingerprint in (fingerprints.shapes, fingerprints.colors)]
        pairs: Pairs = {}
        crowded = set(np.flatnonzero(are_mostly_plain(read_only(self._rows[::VIEWS]))).tolist())
        links, asking, among = Links(), np.arange(len(drawn)), np.arange(len(drawn))
        while len(asking):
            ranked = defaultdict(list)
            for correlation, pair, warps in self._aligned(self._nearest(indexes, drawn, asking, among)):
                for number in pair:
                    ranked[number].append((-correlation, pair, warps))
            crowded |= {number for number, found in ranked.items() if len(found) >= _CROWD}
            for found in ranked.values():
                for _, pair, warps in sorted(found, key=lambda one: one[:2])[:_KEPT]:
                    pairs.setdefault(pair, warps)
                    links.join(*pair)
            # Many re-saves of a photo are all each other's neighbours, so one of each chain asks again without them.
            leaders = np.array([links.leader(number) for number in (drawn // VIEWS).tolist()])
            among = np.flatnonzero(leaders == drawn // VIEWS)
            asking = among[np.isin(leaders[among], [links.leader(number) for number in ranked])]
        return pairs, sorted(crowded)

    def _index(self, fingerprint: Callable[[np.ndarray], np.ndarray], drawn: np.ndarray) -> tuple[Any, np.ndarray]:
        """A copy is far nearer than a typical neighbour, so a rough search finds it, and needs no calibration."""
        blocks = [fingerprint(self._rows[drawn[start : start + _BLOCK]]) for start in range(0, len(drawn), _BLOCK)]
        rows = np.concatenate(blocks)
        lists = 1 if staleness.is_small(len(rows)) else list_count(len(rows))
        index = faiss.index_factory(rows.shape[1], f"IVF{lists},Flat")
        index.cp.niter, index.cp.min_points_per_centroid, index.cp.max_points_per_centroid = 6, 1, 40
        index.train(rows)
        index.add(rows)
        return index, rows

    def _nearest(
        self, indexes: Sequence[tuple[Any, np.ndarray]], drawn: np.ndarray, asking: np.ndarray, among: np.ndarray
    ) -> np.ndarray:
        """(n, 2) distinct pairs of sketches of two pictures, the smaller number first."""
        options = faiss.SearchParametersIVF(
            nprobe=_PROBES, sel=faiss.IDSelectorBatch(among) if len(among) < len(drawn) else None
        )
        nearest = np.hstack([index.search(rows[asking], _NEIGHBORS + 1, params=options)[1] for index, rows in indexes])
        pairs = np.column_stack([asking.repeat(nearest.shape[1]), nearest.ravel()])
        pairs = np.sort(drawn[pairs[pairs[:, 1] >= 0]], axis=1)
        # All pages look alike as wholes, so two that have plain margins are told apart without them.
        contents = pairs // VIEWS * VIEWS + 1
        first, second = np.where(self._boxes[contents, 2].all(axis=1, keepdims=True), contents, pairs).T
        keys = np.unique((first * len(self._rows) + second)[first // VIEWS != second // VIEWS])
        return np.column_stack(np.divmod(keys, len(self._rows)))

    def _aligned(self, pairs: np.ndarray) -> Iterator[tuple[float, tuple[int, int], list[np.ndarray]]]:
        def align(start: int) -> list[tuple[float, tuple[int, int], list[np.ndarray]]]:
            found = placement.align_sketches(read_only(self._rows), block := pairs[start : start + 256])
            best = found[:, :, 0].max(axis=1)
            return [
                (best[at], (*(block[at] // VIEWS).tolist(),), [*placement.warps(found[at], *self._boxes[block[at]])])
                for at in np.flatnonzero(best > placement.LEAST_CORRELATION)
            ]

        for block in in_steps("Comparing sketches", align, range(0, len(pairs), 256), self._progress):
            yield from block
