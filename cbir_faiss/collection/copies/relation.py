"""What one version is to another: by their capture times, then their thumbnails, then the files themselves."""

import enum
import functools
import os
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from PIL import Image

from cbir_faiss.collection.copies import merit
from cbir_faiss.collection.copies.versions import Original, Version
from cbir_faiss.images import MAX_SIDE
from cbir_faiss.images.details import are_separate_shots
from cbir_faiss.images.formats import RAW_SUFFIXES
from cbir_faiss.images.geometry import working_size
from cbir_faiss.matching import verifier
from cbir_faiss.matching.difference import difference, signature
from cbir_faiss.matching.geometry import in_pixels, in_units
from cbir_faiss.matching.lineage import own_grain
from cbir_faiss.sources.locations import suffix

_PHOTO_SIDE, _PAGE_SIDE = 1000, 2600
"""How closely the originals are compared. On a plain ground, the smallest marks are the content."""
_MOST_OWN_GRAIN = 5
_SLACK = 1.4
_MAY_HOLD_MORE = RAW_SUFFIXES | {".tif", ".tiff", ".gif", ".webp", ".apng", ".avif", ".avifs", ".jxl"}


class Is(enum.Enum):
    """What the second version is, seen from the first."""

    UNRELATED = enum.auto()
    SIMILAR = enum.auto()
    LOOK_ALIKE = enum.auto()
    """Only the originals tell them apart."""
    UNSURE = enum.auto()
    RIVAL = enum.auto()
    """One picture, but each has something of it that the other lacks."""
    LESSER = enum.auto()
    BETTER = enum.auto()


class Relation(NamedTuple):
    kind: Is
    warp: np.ndarray = np.eye(3)
    """From the first to the second, as unit squares."""
    reasons: tuple[str, ...] = ()
    signature: np.ndarray | None = None


class Champion:
    """A version that others are compared with. Its file is decoded at most once."""

    def __init__(self, version: Version, thumbnail: Image.Image, wants_similar: bool) -> None:
        self._version, self._thumbnail, self._wants_similar = version, thumbnail, wants_similar
        self._is_plain = verifier.has_plain_ground(thumbnail)
        self._original = functools.cache(version.original)
        self._shrunk = functools.cache(lambda side: _shrunk(self._original().image, side))  # type: ignore[union-attr]

    def relation(self, other: Version, thumbnail: Callable[[], Image.Image], warps: Iterable[np.ndarray]) -> Relation:
        is_separate = are_separate_shots(self._version.photo.details, other.photo.details)
        if is_separate and not self._wants_similar:
            return Relation(Is.UNRELATED)
        ours, theirs, found = self._thumbnail, thumbnail(), Relation(Is.UNRELATED)
        for rough in warps:
            if overlay := verifier.aligned(ours, theirs, in_pixels(rough, ours.size, theirs.size)):
                found = Relation(Is.SIMILAR, in_units(overlay.warp, ours.size, theirs.size))
                if not is_separate and (worst := difference(overlay)) < _SLACK:
                    break
        else:
            return found
        warp = in_pixels(found.warp, ours.size, theirs.size)
        outsides = verifier.beyond(ours, theirs, warp), verifier.beyond(theirs, ours, np.linalg.inv(warp))
        if all(outsides):  # neither lies within the other
            return found
        more, their_more = (outside is verifier.Beyond.PICTURE for outside in outsides)
        if self._version.files and other.files and (own := self._original()) and (their_own := other.original()):
            return self._by_originals(other, own, their_own, found.warp, more, their_more)
        return self._by_thumbnails(other, found.warp, more, their_more) if worst < 1 else found

    def _by_originals(
        self, other: Version, ours: Original, theirs: Original, warp: np.ndarray, more: bool, their_more: bool
    ) -> Relation:
        # A RAW file and its camera's JPEG are a pair, and neither stands in for the other.
        if any(one.encoding.has_more_frames or one.encoding.is_raw for one in (ours, theirs)):
            return Relation(Is.SIMILAR, warp)
        side = _PAGE_SIDE if self._is_plain else _PHOTO_SIDE
        first, second = self._shrunk(side), _shrunk(theirs.image, side)
        if not (overlay := verifier.aligned(first, second, in_pixels(warp, first.size, second.size))):
            return Relation(Is.SIMILAR, warp)
        warp = in_units(overlay.warp, first.size, second.size)
        full = in_pixels(warp, ours.image.size, theirs.image.size)
        differences = signature(overlay.equally_sharp(), first.size)
        # Sharp print never aligns as well as a photo does, so it is allowed more, and then each mark is checked.
        is_rough = self._is_plain or ours.encoding.has_palette or theirs.encoding.has_palette
        if (
            difference(overlay) >= (_SLACK if is_rough else 1)
            or (self._is_plain and verifier.is_misprinted(overlay))
            or own_grain(ours.saved, theirs.saved, full) >= _MOST_OWN_GRAIN
            or not _agree_on_black(ours, theirs, warp, side)
        ):
            return Relation(Is.LOOK_ALIKE, warp, signature=differences)
        sides = merit.Side(self._version, ours, full, more), merit.Side(other, theirs, np.linalg.inv(full), their_more)
        leads = merit.leads(*sides)
        if len({lead.first for lead in leads}) > 1:
            return Relation(Is.RIVAL, warp)
        return Relation(
            Is.LESSER if leads[0].first else Is.BETTER, warp, tuple(lead.reason for lead in leads), differences
        )

    def _by_thumbnails(self, other: Version, warp: np.ndarray, more: bool, their_more: bool) -> Relation:
        """For a file that cannot be had. People delete all but the best, so that must be one that is here."""
        photos = self._version.photo, other.photo
        has_fine_print = self._is_plain and max(max(photo.width, photo.height) for photo in photos) > MAX_SIDE
        if has_fine_print or any(suffix(os.fsencode(photo.path)) in _MAY_HOLD_MORE for photo in photos):
            return Relation(Is.UNSURE, warp)
        if self._version.files and other.files:  # it is here, but could not be read
            return Relation(Is.UNSURE, warp)
        if bool(self._version.files) != bool(other.files):
            is_ours, reason = bool(self._version.files), merit.ONLINE
        elif more or their_more:
            is_ours, reason = more, merit.COVERS
        else:
            is_ours, reason = photos[0].width * photos[0].height >= photos[1].width * photos[1].height, merit.DETAIL
        if their_more if is_ours else more:
            return Relation(Is.RIVAL, warp)
        return Relation(Is.LESSER if is_ours else Is.BETTER, warp, (reason,))


def _shrunk(image: Image.Image, side: int) -> Image.Image:
    if max(image.size) > side:
        image = image.resize(working_size(*image.size, side), Image.Resampling.BICUBIC, reducing_gap=2)
    return image.convert("YCbCr")


def _agree_on_black(ours: Original, theirs: Original, warp: np.ndarray, side: int) -> bool:
    if ours.on_black is None or theirs.on_black is None:
        return True
    first, second = _shrunk(ours.on_black, side), _shrunk(theirs.on_black, side)
    return verifier.whole_copy(first, second, in_pixels(warp, first.size, second.size)) is not None
