"""Which of two versions of a picture was made from the other, and whether they are one exposure at all.

Both questions are put to JPEG's 8×8 frequencies, where a file says how coarsely it was rounded.
"""

import io
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from cbir_faiss.matching.geometry import applied, corners, on_whole_numbers, resizing, scaling, stretches
from cbir_faiss.matching.planes import plane_of

_PATCH, _REPLAYED = 320, 1024
_COSINES = np.cos(np.pi / 8 * np.outer(np.arange(8), np.arange(8) + 0.5)) * np.sqrt([1 / 8] + [1 / 4] * 7)[:, None]
_ORDERS = np.add.outer(np.arange(8), np.arange(8))
_ROUNDING = 0.7
"""What rounding to whole levels adds to a coefficient."""
_FILTERS = (Image.Resampling.LANCZOS, Image.Resampling.BICUBIC, Image.Resampling.BILINEAR)

type Box = tuple[int, int, int, int]


class Saved(NamedTuple):
    image: Image.Image
    """At its full size."""
    grey: Image.Image
    steps: np.ndarray


class Rounding(NamedTuple):
    """How another version lies among a picture's quantisation steps."""

    within: float
    """The share of its coefficients that round to ours. Nearly all do if we were made from it."""
    spread: float
    """1 where they lie evenly between our steps, as those of our parent do. Those of our child lie on them."""


def rounding(ours: Saved, theirs: Saved, warp: np.ndarray) -> Rounding:
    """`warp` leads from our pixels to theirs."""
    box = _patch(ours.grey, warp, theirs.grey.size)
    own = _coefficients(ours.grey.crop(box))
    # A mix of the usual filters stands for whichever resized it, and allows for brightening too.
    filters = _FILTERS[: 1 if abs(abs(np.linalg.det(warp / warp[2, 2])) - 1) < 0.02 else None]
    laid = np.stack([_coefficients(_laid(theirs.grey, warp, ours.grey.size, box, one)) for one in filters], axis=-1)
    mix = np.linalg.lstsq(laid[:, _ORDERS > 0].reshape(-1, len(filters)), own[:, _ORDERS > 0].ravel(), rcond=1e-3)[0]
    other = laid @ mix
    used = (np.maximum(np.abs(own), np.abs(other)) > ours.steps / 2 + _ROUNDING) & (_ORDERS > 0)
    if not used.any():
        return Rounding(0, np.inf)
    errors, steps = np.abs(own - other)[used], np.broadcast_to(ours.steps, own.shape)[used]
    return Rounding(float((errors < 0.55 * steps + _ROUNDING).mean()), float(4 * np.median(errors / steps)))


def is_saved_from(ours: Saved, theirs: Saved, warp: np.ndarray, jpeg_options: Mapping[str, Any]) -> bool:
    """Whether saving their pixels with our settings gives our very pixels, which most encoders would.

    Saving ours again changes them a little more, so this tells the direction even between files of equal quality.
    """
    exact = on_whole_numbers(warp, ours.image.size, 0.4)
    if exact is None or not np.array_equal(np.hypot(*exact[:2, :2]), (1, 1)):
        return False
    left, top = (max(side - _REPLAYED, 0) // 32 * 16 for side in ours.image.size)
    own = ours.image.crop((left, top, min(left + _REPLAYED, ours.image.width), min(top + _REPLAYED, ours.image.height)))
    to_theirs = (exact @ scaling(1, None, left, top))[:2].ravel().tolist()
    theirs.image.transform(own.size, Image.Transform.AFFINE, to_theirs).save(
        file := io.BytesIO(), "JPEG", **jpeg_options
    )
    # Colour is interpolated between blocks, so the rim depends on what lies beyond it.
    return bool((np.asarray(own) == np.asarray(Image.open(file, formats=["JPEG"])))[2:-2, 2:-2].all())


def own_grain(ours: Saved, theirs: Saved, warp: np.ndarray) -> float:
    """The variance by which calm parts differ beyond what rounding explains, if each has its share of that.

    A copy loses grain or gains noise, but does not do both. Two exposures of a still scene each have their own.
    """
    zoom = math.sqrt(stretches(warp, np.divide(ours.grey.size, 2)).prod())
    if zoom < 0.98 or (zoom < 1.01 and ours.steps.sum() < theirs.steps.sum()):  # the coarser one's blocks are used
        ours, theirs, warp, zoom = theirs, ours, np.linalg.inv(warp), 1 / zoom
    box = _patch(ours.grey, warp, theirs.grey.size)
    own, other = _coefficients(ours.grey.crop(box)), _coefficients(_laid(theirs.grey, warp, ours.grey.size, box))
    colors = np.maximum(np.asarray(ours.image.crop(box)), np.asarray(_laid(theirs.image, warp, ours.grey.size, box)))
    unclipped = (_blocks(colors.max(axis=2)).max(axis=(1, 2)) < 250) & (np.minimum(own, other)[:, 0, 0] > 8 * 5)
    band = (_ORDERS > 1) & (_ORDERS < 5)
    own, other = own[unclipped][:, band], other[unclipped][:, band]
    if len(own) < 50:
        return 0.0
    gain = np.sqrt(((own**2).sum() + 1) / ((other**2).sum() + 1))
    other, energies = gain * other, ((own + gain * other) ** 2).sum(axis=1)
    own, other = (side[energies <= np.quantile(energies, 0.4)] for side in (own, other))
    shares = (own * (own - other)).mean(), (other * (other - own)).mean()
    rounded = ((ours.steps[band] ** 2).mean() + (gain / zoom) ** 2 * (theirs.steps[band] ** 2).mean()) / 12
    resampled = 0.02 * (own**2).mean()
    return float(sum(shares) - 1.3 * rounded - resampled if min(shares) > 0.2 * sum(shares) else 0)


def _patch(image: Image.Image, warp: np.ndarray, other: tuple[int, int]) -> Box:
    """Whole JPEG blocks that lie in the other picture too, where this one has most detail."""
    low, high = np.sort(applied(np.linalg.inv(warp), corners(other)), axis=0)[1:3].clip(0, image.size)
    low, high = np.ceil(low / 8 - 0.05), np.floor(high / 8 + 0.05)
    sides = np.minimum(_PATCH // 8, high - low).clip(1)
    places = {tuple(np.floor(low + (high - low - sides) * (x, y))) for x in (0.1, 0.5, 0.9) for y in (0.1, 0.5, 0.9)}
    boxes = [(8 * int(x), 8 * int(y), 8 * int(x + sides[0]), 8 * int(y + sides[1])) for x, y in sorted(places)]
    return max(boxes, key=lambda box: image.crop(box).entropy())


def _laid(
    theirs: Image.Image, warp: np.ndarray, size: tuple[int, int], box: Box, resampling: Image.Resampling = _FILTERS[0]
) -> Image.Image:
    """Their picture in a box of ours: first resized as an editor would, and then turned."""
    sides = box[2] - box[0], box[3] - box[1]
    # Turns, crops and resizes put corners on whole pixels, which is more exact than any alignment.
    exact = on_whole_numbers(warp, size, 0.4)
    warp = (warp if exact is None else exact) @ scaling(1, None, *box[:2])
    reached = applied(warp, corners(sides))
    low, high = reached.min(axis=0).clip(0, np.subtract(theirs.size, 1)), reached.max(axis=0).clip(1, theirs.size)
    zooms = np.hypot(*warp[:2, :2].T) / warp[2, 2]
    width, height = np.rint((high - low) / zooms).clip(1).astype(int).tolist()
    part = theirs.resize((width, height), resampling, (*low.tolist(), *high.tolist()))
    turn = resizing(high - low, part.size) @ scaling(1, None, *-low) @ warp
    return part.transform(sides, Image.Transform.PERSPECTIVE, (turn / turn[2, 2]).ravel()[:8].tolist(), _FILTERS[1])


def _blocks(plane: np.ndarray) -> np.ndarray:
    return plane.reshape(len(plane) // 8, 8, -1, 8).swapaxes(1, 2).reshape(-1, 8, 8)


def _coefficients(image: Image.Image) -> np.ndarray:
    return _COSINES @ _blocks(plane_of(image)) @ _COSINES.T
