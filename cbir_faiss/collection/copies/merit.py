"""Which of two versions of one picture is the likelier original, and why."""

import dataclasses
import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cbir_faiss.collection.copies.versions import LONGEST, Original, Version
from cbir_faiss.matching import lineage
from cbir_faiss.matching.geometry import stretches

COVERS = "shows more of the picture"
DETAIL = "has more detail"
TRANSPARENCY = "keeps its transparency"
NOT_ENLARGED = "has all the detail of a larger copy, which was enlarged"
METADATA = "has the camera's own metadata"
EARLIER = "shows fewer signs of having been saved again"
DEPTH = "has more bits a sample"
PREFERRED = "lies in a preferred folder"
OLDER = "is the older file"
ONLINE = "is the one that is here"
REASONS = (COVERS, DETAIL, TRANSPARENCY, NOT_ENLARGED, METADATA, EARLIER, DEPTH, PREFERRED, OLDER, ONLINE)
CONTENT = REASONS[:3]
"""What the other version has not got at all."""

_SAME_SIZE = 1.02


class Lead(NamedTuple):
    first: bool
    """Whether it is the first version's."""
    reason: str


@dataclasses.dataclass
class Side:
    version: Version
    original: Original
    warp: np.ndarray
    """From its pixels to the other's."""
    shows_more: bool

    @property
    def metadata(self) -> tuple[bool, ...]:
        photo = self.version.photo
        return bool(photo.camera), bool(photo.taken), self.original.encoding.has_maker_note

    def rounding(self, other: Side) -> lineage.Rounding:
        return lineage.rounding(self.original.saved, other.original.saved, self.warp)

    def is_saved_from(self, other: Side) -> bool:
        options = self.original.encoding.jpeg_options
        return bool(options and lineage.is_saved_from(self.original.saved, other.original.saved, self.warp, options))

    @property
    def coarseness(self) -> float:
        return float(self.original.saved.steps.sum())

    @functools.cached_property
    def highlights(self) -> np.ndarray:
        """The share of its samples that are white, and of those that are about as bright as any."""
        counts = np.reshape(self.original.image.histogram(), (3, 256)).sum(axis=0)[::-1].cumsum()
        return counts[[2, min(counts.searchsorted(0.002 * counts[-1]) + 12, 255)]] / counts[-1]

    def is_blown_beside(self, other: Side) -> bool:
        """Brightening blows out highlights for good. Darkening only moves those that were blown already."""
        return bool((self.highlights > 1.2 * other.highlights + 0.003).all())


def leads(first: Side, second: Side) -> list[Lead]:
    """All that either has of `CONTENT`, or else the weightiest other difference."""
    zoom = math.sqrt(stretches(first.warp, np.divide(first.original.image.size, 2)).prod())
    if max(sides := [max(side.version.photo.width, side.version.photo.height) for side in (first, second)]) > LONGEST:
        zoom *= max(sides[1] / LONGEST, 1) / max(sides[0] / LONGEST, 1)
    larger, smaller = (first, second) if zoom < 1 else (second, first)
    is_resized = max(zoom, 1 / zoom) > _SAME_SIZE
    is_enlarged = is_resized and max(sides) <= LONGEST and _is_enlarged(larger, smaller, max(zoom, 1 / zoom))
    found = [Lead(side is first, COVERS) for side in (first, second) if side.shows_more]
    found += [Lead(larger is first, DETAIL)] * (is_resized and not is_enlarged)
    found += _by(TRANSPARENCY, *(side.original.on_black is not None for side in (first, second)))
    if found or is_enlarged:
        return found or [Lead(smaller is first, NOT_ENLARGED)]
    return [next(_hints(first, second), Lead(True, OLDER))]


def _is_enlarged(larger: Side, smaller: Side, zoom: float) -> bool:
    """Whether enlarging the smaller gives the larger again, and more nearly than the other way round.

    A soft photo has little more than a slightly smaller copy of it, so that alone proves nothing.
    """
    if larger.metadata > smaller.metadata:
        return False
    # A lossless file's own steps would leave no room for the filter that enlarged it.
    saved = larger.original.saved._replace(steps=np.maximum(larger.original.saved.steps, 3))
    upwards = lineage.rounding(saved, smaller.original.saved, larger.warp).within
    if smaller.metadata > larger.metadata:
        return upwards > 0.68
    if upwards < 0.7 or zoom < 1.2:
        return False
    return (upwards > 0.92 and larger.original.encoding.steps is not None) or upwards > smaller.rounding(larger).within


def _hints(first: Side, second: Side) -> Iterator[Lead]:
    sides = first, second
    encodings = [side.original.encoding for side in sides]
    yield from _by(METADATA, first.metadata, second.metadata)
    yield from _by(EARLIER, *(not encoding.is_web_format for encoding in encodings))
    yield from _by(EARLIER, second.is_blown_beside(first), first.is_blown_beside(second))
    yield from _by(EARLIER, *_are_parents(first, second))
    yield from _by(DEPTH, *(encoding.is_deep for encoding in encodings))
    yield from _by(PREFERRED, first.version.is_preferred, second.version.is_preferred)
    yield from _by(COVERS, *(math.prod(side.original.image.size) for side in sides))
    yield from _by(OLDER, *(-side.version.modified for side in sides))


def _are_parents(first: Side, second: Side) -> tuple[bool, bool]:
    """The more finely saved one is the parent, unless it holds nothing but the coarser one's rounded values."""
    fine, coarse = sorted((first, second), key=lambda side: side.coarseness)
    if coarse.original.encoding.steps is None:
        return False, False
    is_jpeg = fine.original.encoding.steps is not None
    if coarse.coarseness > 1.4 * fine.coarseness and coarse.rounding(fine).spread < 0.65:
        parent = coarse
    elif is_jpeg and (is_child := fine.is_saved_from(coarse)) != coarse.is_saved_from(fine):
        parent = coarse if is_child else fine
    elif coarse.coarseness < 1.2 * fine.coarseness:
        return False, False
    else:
        parent = coarse if is_jpeg and fine.rounding(coarse).within > 0.992 else fine
    return parent is first, parent is second


def _by(reason: str, first: object, second: object) -> list[Lead]:
    return [] if first == second else [Lead(bool(first > second), reason)]  # type: ignore[operator]
