"""From an opened picture to its working image."""

import itertools
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageSequence, ImageStat

from cbir_faiss.errors import InvalidInputError
from cbir_faiss.images import hdr
from cbir_faiss.images.details import Details
from cbir_faiss.images.geometry import TURNS, Crop, Size, orientation_of, stored_box, upright_size, working_size
from cbir_faiss.images.samples import DARK, opaque_8_bit, scale_color_key, to_own_range, to_srgb

_BLANK = 2
_FRAMES = 30


class Picture(NamedTuple):
    image: Image.Image
    """The working image, in mode RGB."""
    size: Size
    """Width and height of the upright original."""
    smooth: Image.Image | None = None
    """If asked for: the same, shrunk without the jitter that area averaging gives to fine print."""
    details: Details = Details()


def is_dark(image: Image.Image) -> bool:
    return max(high for _, high in image.getextrema()) < DARK  # type: ignore[misc]


def render(
    image: Image.Image, stored: Size, crop: Crop | None, longest: int, smooth: bool = False, ground: str = "white"
) -> Picture:
    """Flatten transparency, shrink, convert the colours, orient. `stored` is the size before any draft."""
    scale_color_key(image)
    image.load()  # a TIFF turns upright here, and drops its orientation tag
    if not image.width or not image.height:
        raise InvalidInputError("The picture has no pixels. Give one of at least 1×1.")
    orientation, coding, flat = orientation_of(image), hdr.coding_of(image), _showing(image, ground)
    if aperture := image.info.get("aperture"):
        stored = (flat := flat.crop(aperture)).size
    left, top, right, bottom = stored_box(crop, stored, orientation) if crop else (0, 0, *stored)
    size = working_size(right - left, bottom - top, longest)

    def finished(small: Image.Image) -> Image.Image:
        shown = hdr.to_sdr(small, *coding) if coding else to_srgb(small, image.info.get("icc_profile"))
        return shown.transpose(TURNS[orientation]) if orientation in TURNS else shown

    upright = upright_size(stored, orientation)
    if not crop and size == flat.size:
        shown = finished(flat)
        return Picture(shown, upright, shown if smooth else None)
    across, down = flat.width / stored[0], flat.height / stored[1]
    edges = (left * across, top * down, min(right * across, flat.width), min(bottom * down, flat.height))
    box = edges if crop else None
    return Picture(
        finished(flat.resize(size, Image.Resampling.BOX, box)),
        upright,
        finished(flat.resize(size, Image.Resampling.BILINEAR, box, reducing_gap=1.5)) if smooth else None,
    )


def _showing(image: Image.Image, ground: str) -> Image.Image:
    """The picture in 8 bits, as viewers show it unless that would show nothing."""
    flat = opaque_8_bit(image, ground)
    if image.mode == "F" or image.mode.startswith("I"):
        white = flat.histogram()[255] > flat.width * flat.height / 2 and image.mode == "F"
        if white or flat.getextrema()[1] < DARK:  # type: ignore[operator]
            return Image.fromarray(to_own_range(np.asarray(image)))
    elif image.has_transparency_data and ground == "white" and _is_blank(flat):
        return other if not _is_blank(other := opaque_8_bit(image, "#404040")) else flat  # white lettering
    if (
        image.format in ("GIF", "WEBP", "PNG", "AVIF", "TIFF")
        and getattr(image, "is_animated", False)
        and _is_blank(flat)
    ):
        return _best_frame(image, flat.copy(), ground)
    return flat


def _is_blank(image: Image.Image) -> bool:
    extremes = np.reshape(image.getextrema(), (-1, 2))
    return bool(np.ptp(extremes, axis=1).max() <= _BLANK)


def _best_frame(image: Image.Image, first: Image.Image, ground: str) -> Image.Image:
    """Of the early frames, the one with most contrast, as where a fade has ended."""
    best, most = first, 0.0
    for frame in itertools.islice(ImageSequence.Iterator(image), 1, _FRAMES):
        flat = opaque_8_bit(frame, ground)
        if flat.size == first.size and (contrast := sum(ImageStat.Stat(flat).stddev)) > most:
            best, most = flat.copy(), contrast
    image.seek(0)
    return best
