"""The one verifier: whether a picture shows another under a warp, and whether it shows nothing else."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from PIL import Image

from cbir_faiss.matching.agreement import Agreement, agreement, ends_at_its_rim, paper_of
from cbir_faiss.matching.alignment import Overlay
from cbir_faiss.matching.difference import difference
from cbir_faiss.matching.geometry import is_edit, is_upright, resizing, share_inside

SOURCE, PRINT, SCENE = "source", "print", "scene"
_FEWEST_BLOCKS = 12
_LEAST_SAME, _LEAST_SAME_OF_RELATED = 0.42, 0.72
_LEAST_SHOWN = 0.06
_SCENE_FEATURES = 12
_LEAST_OVERLAP = 0.6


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
    if found and _agrees(found) and share_inside(overlay.warp, photo.size, query.size) >= _LEAST_SHOWN:
        if found.same_pictured < found.same / 2 and not _has_same_lettering(photo, query, overlay.warp, closer()):
            return None
        if is_edit(overlay.warp, found.places):
            return Verdict(SOURCE, overlay.warp)
        # A flat thing agrees with another shot of it too, so a print must show that it is one.
        is_close_up = share_inside(np.linalg.inv(overlay.warp), query.size, photo.size) > 0.98
        is_whole = share_inside(overlay.warp, photo.size, query.size) > 0.98
        is_print = ends_at_its_rim(overlay) or ((is_close_up or is_whole) and found.same > 0.9 * found.blocks)
        return Verdict(PRINT if is_print else SCENE, overlay.warp)
    if len(points) < _SCENE_FEATURES or paper_of(photo) is not None:
        return None
    # Logos, captions and watermarks are laid on upright, so there the rest of the picture must be alike too.
    if is_upright(warp, points.mean(axis=0)) and not (found and found.related > found.blocks / 2):
        return None
    return Verdict(SCENE, warp)


def _agrees(found: Agreement) -> bool:
    """Most of what differs must be covered, not merely alike, and a picture in a shared frame must agree itself."""
    return (
        found.same >= max(_FEWEST_BLOCKS, _LEAST_SAME * found.blocks, _LEAST_SAME_OF_RELATED * found.related)
        and found.same_pictured >= 0.2 * found.pictured - _FEWEST_BLOCKS / 3
    )


def _has_same_lettering(photo: Image.Image, query: Image.Image, warp: np.ndarray, larger: Image.Image) -> bool:
    overlay = Overlay(larger, query, warp @ resizing(larger.size, photo.size), 0.8)
    found = agreement(overlay) if overlay.refine(1, 0.25) else None
    return found is not None and not found.contradicted


def whole_copy(ours: Image.Image, theirs: Image.Image, warp: np.ndarray) -> np.ndarray | None:
    """For YCbCr images: the refined warp, if they share most of their area and show the same throughout it."""
    overlay = Overlay(ours, theirs, warp, 0.7)
    if not overlay.refine(2, 0.6):
        return None
    warp = overlay.warp
    shares = share_inside(warp, ours.size, theirs.size), share_inside(np.linalg.inv(warp), theirs.size, ours.size)
    return warp if min(shares) >= _LEAST_OVERLAP and difference(overlay) < 1 else None
