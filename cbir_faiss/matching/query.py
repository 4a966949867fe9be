"""A query's features, first from a small version of it, and from more of its pixels only while that leaves doubt."""

import math
from collections.abc import Callable, Iterator

import numpy as np
from PIL import Image

from cbir_faiss.images import Picture
from cbir_faiss.matching.agreement import paper_of
from cbir_faiss.matching.detection import ScaleSpace, spread_out
from cbir_faiss.matching.features import Features, described
from cbir_faiss.matching.geometry import inside
from cbir_faiss.matching.planes import plane_of

LONGEST, LONGEST_SHEET = 1640, 4096
"""The most pixels a side at which a query is read at first, and if it may hold small photos."""
_FIRST_AREA = 640 * 480
_FEATURES = (600, 700, 2000)
_FEATURES_PER_CELL = 6
_SECOND_TURN = 0.75


class Sought:
    """Features and warps are in the pixels of the upright original, at whatever size it was read."""

    def __init__(self, picture: Picture, read_at: Callable[[int], Picture]) -> None:
        self.picture, self.size, self._read_at = picture, picture.size, read_at
        self.grey = picture.image.convert("L")
        self.regions: list[np.ndarray] = []
        """Where photos have been found, as `geometry.inside` gives it."""

    def note(self, warp: np.ndarray, size: tuple[int, int]) -> None:
        region = inside(np.linalg.inv(warp), self.size, size)
        if not any((region & known).sum() > region.sum() / 2 for known in self.regions):
            self.regions.append(region)

    def looks(self) -> Iterator[Features]:
        """Each look's own features. Call `note` for what they find before asking for the next."""
        area = math.prod(self.size)
        yield self._features(min(4 * area, _FIRST_AREA), _FEATURES[0], None)
        if area > 2 * _FIRST_AREA and self._may_hold_more():
            yield self._features(min(area, 4 * _FIRST_AREA), _FEATURES[1], 1)
        is_sheet = len(self.regions) > 1 or paper_of(self.grey) is not None
        if area > 8 * _FIRST_AREA and self._may_hold_more() and is_sheet:
            self.grey = self._read_at(LONGEST_SHEET).image.convert("L")
            yield self._features(min(area, 16 * _FIRST_AREA), _FEATURES[2], 2)

    def _may_hold_more(self) -> bool:
        covered = np.any(self.regions, axis=0).mean()
        return bool(covered < (0.85 if len(self.regions) > 1 else 0.06))

    def _features(self, area: int, count: int, octaves: int | None) -> Features:
        zoom = math.sqrt(area / math.prod(self.size))
        size = max(1, round(self.size[0] * zoom)), max(1, round(self.size[1] * zoom))
        space = ScaleSpace(plane_of(self.grey.resize(size, Image.Resampling.BICUBIC, reducing_gap=2)), octaves)
        points = spread_out(space.points, math.sqrt(area * _FEATURES_PER_CELL / count), count, 1.0)
        return described(space, points, 1 / zoom, _SECOND_TURN)
