"""The one verifier: whether a picture shows another under a warp, and whether it shows nothing else."""

import enum
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from PIL import Image

from cbir_faiss.matching.agreement import Agreement, agreement, ends_at_its_rim, paper_of
from cbir_faiss.matching.alignment import BLOCK, VARIANCE, Overlay, block_moments
from cbir_faiss.matching.difference import difference
from cbir_faiss.matching.geometry import (
    applied,
    in_pixels,
    in_units,
    is_edit,
    is_upright,
    on_whole_numbers,
    resizing,
    share_inside,
)
from cbir_faiss.matching.planes import plane_of

SOURCE, PRINT, SCENE = "source", "print", "scene"
_FEWEST_BLOCKS = 12
_LEAST_SAME, _LEAST_SAME_OF_RELATED = 0.42, 0.8
_LEAST_SHOWN, _LEAST_CUT_OUT = 0.06, 0.14
_SOFTENINGS = (0.9, 1.5)
_SCENE_FEATURES = 12
_LEAST_OVERLAP = 0.6
_BLANK = 2.0


class Beyond(enum.IntEnum):
    NOTHING = 0
    BORDER = 1
    PICTURE = 2


class Verdict(NamedTuple):
    kind: str
    """`SOURCE` for an edit, `PRINT` for a photograph of the photo, or `SCENE`."""
    warp: np.ndarray


def judged(
    photo: Image.Image, query: Image.Image, warp: np.ndarray, points: np.ndarray, closer: Callable[[], Image.Image]
) -> Verdict | None:
    """For grey images, and a warp that some of the photo's `points` agree with. `closer` gives the photo larger."""
    overlay = Overlay(photo, query, warp, 1.0)
    found = agreement(overlay) if overlay.refine(2, 0.25) else None
    if found and _shows(overlay, found, share_inside(overlay.warp, photo.size, query.size)):
        is_lettering = (found.same & found.pictured).sum() < 0.15 * found.same.sum() and paper_of(photo) is not None
        if is_lettering and not has_same_lettering(photo, query, overlay.warp, closer()):
            return None
        if is_edit(overlay.warp, found.places(overlay)):
            return Verdict(SOURCE, overlay.warp)
        # A flat thing agrees with another shot of it too, so a print must show that it is one.
        return Verdict(PRINT if ends_at_its_rim(overlay) else SCENE, overlay.warp)
    if len(points) < _SCENE_FEATURES or paper_of(photo) is not None:
        return None
    # Logos, captions and watermarks are laid on upright, so there the rest of the picture must be alike too.
    if is_upright(warp, points.mean(axis=0)) and not (found and found.related.sum() > found.detailed.sum() / 2):
        return None
    return Verdict(SCENE, warp)


def _shows(overlay: Overlay, found: Agreement, shown: float) -> bool:
    """Whether all of the photo that lies in the query agrees or is covered, or else a rectangle cut from it does."""
    if shown < _LEAST_SHOWN or found.same.sum() < _FEWEST_BLOCKS:
        return False
    if _agrees(found):
        return True
    part = found.boxed()
    is_large = shown * part.shown.sum() >= _LEAST_CUT_OUT * found.shown.sum()
    if (
        is_large
        and (part.same & part.pictured).sum() > 0.6 * part.same.sum() > 0.55 * part.detailed.sum()
        and 2 * part.exact.sum() > part.strong.sum()
    ):
        return True
    may_be_soft = found.related.sum() > 0.6 * found.detailed.sum() and found.unexplained.sum() < 0.1 * found.same.sum()
    return may_be_soft and any((softer := agreement(overlay, blur)) and _agrees(softer) for blur in _SOFTENINGS)


def _agrees(found: Agreement) -> bool:
    """What is merely alike is another shot. In a frame that many pictures share, the picture itself must agree."""
    blocks, same = found.detailed.sum(), found.same.sum()
    if same < max(_LEAST_SAME * blocks, _LEAST_SAME_OF_RELATED * found.related.sum()):
        return False
    if (found.same & found.pictured).sum() < 0.2 * found.pictured.sum() - _FEWEST_BLOCKS / 3:
        return False
    # A sticker and a subject that has moved hide about as much, but only the first leaves the rest exactly as it was.
    if 2 * found.exact.sum() > found.strong.sum():
        return bool(found.unexplained.sum() <= 0.12 * blocks)
    return bool(found.unexplained.sum() <= 0.06 * blocks and found.missing.sum() <= 0.025 * blocks)


def has_same_lettering(photo: Image.Image, query: Image.Image, warp: np.ndarray, larger: Image.Image) -> bool:
    """It looks at a `larger` version of the photo, since a thumbnail cannot tell one figure from another."""
    overlay = Overlay(larger, query, warp @ resizing(larger.size, photo.size), 0.8)
    return overlay.refine(1, 0.25) and not is_misprinted(overlay.equally_sharp())


def whole_copy(ours: Image.Image, theirs: Image.Image, warp: np.ndarray) -> np.ndarray | None:
    """For YCbCr images: the refined warp, if they share most of their area and show the same throughout it."""
    overlay = aligned(ours, theirs, warp)
    return overlay.warp if overlay and difference(overlay) < 1 else None


def aligned(ours: Image.Image, theirs: Image.Image, warp: np.ndarray) -> Overlay | None:
    """None unless they share most of their area, and most of that is alike."""
    overlay = Overlay(ours, theirs, warp, 0.7)
    if overlay.plane[::2, ::2].std() < _BLANK:  # blank pictures prove nothing
        return None
    if not overlay.refine(2 if paper_of(ours) is None else 1, 0.6):  # at a quarter, lines of print make a moiré
        return None
    # A soft picture lets its warp drift, and most copies keep the whole frame.
    if (whole := on_whole_numbers(in_units(overlay.warp, ours.size, theirs.size), (1, 1), 0.04)) is not None:
        overlay.prefer(in_pixels(whole, ours.size, theirs.size))
    warp = overlay.warp
    shares = share_inside(warp, ours.size, theirs.size), share_inside(np.linalg.inv(warp), theirs.size, ours.size)
    return overlay if min(shares) >= _LEAST_OVERLAP else None


def is_misprinted(overlay: Overlay) -> bool:
    return (found := agreement(overlay)) is not None and bool(found.misprinted.any())


def has_plain_ground(image: Image.Image) -> bool:
    """Whether most of a thumbnail is paper or an even sky."""
    plane = plane_of(image)
    variances = block_moments(plane, plane, BLOCK, BLOCK)[VARIANCE]
    return paper_of(image) is not None or np.count_nonzero(variances < 2**2) > 0.8 * variances.size


def beyond(ours: Image.Image, theirs: Image.Image, warp: np.ndarray) -> Beyond:
    """What our thumbnail holds outside theirs."""
    plane, margin = plane_of(ours)[::2, ::2], 1.2 * max(theirs.size) / min(max(ours.size), max(theirs.size))
    places = applied(warp, 2 * np.indices(plane.shape)[::-1].reshape(2, -1).T + 0.5)
    outside = plane.ravel()[np.maximum(-places, places - theirs.size).max(axis=1) > margin]
    if not len(outside):
        return Beyond.NOTHING
    unevenness = np.abs(outside - np.median(outside))
    return Beyond.PICTURE if np.quantile(unevenness, 0.9) > 4 or unevenness.max() > 30 else Beyond.BORDER
