"""Sizes, EXIF orientations and crops."""

import operator
from collections.abc import Iterable

from PIL import ExifTags, Image

from cbir_faiss.errors import InvalidInputError

MAX_SIDE = 384

type Size = tuple[int, int]
type Crop = tuple[int, int, int, int]
"""x, y, width and height, in pixels of the upright original."""

TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def working_size(width: int, height: int, longest: int = MAX_SIDE) -> Size:
    long = max(width, height)
    if long <= longest:
        return width, height
    return max(1, round(width * longest / long)), max(1, round(height * longest / long))


def orientation_of(image: Image.Image) -> int:
    """The EXIF orientation that is still to be applied. Broken EXIF means none."""
    if image.format == "JPEG" and "exif" not in image.info and "xmp" not in image.info:
        return 1
    if image.info.get("is_upright"):
        return 1
    try:
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
        return orientation if orientation in TURNS else 1
    except Exception:  # Pillow raises anything from SyntaxError to struct.error here
        return 1


def upright_size(stored: Size, orientation: int) -> Size:
    return (stored[1], stored[0]) if orientation >= 5 else stored


def checked_crop(crop: Iterable[int] | None) -> Crop | None:
    if crop is None:
        return None
    try:
        x, y, width, height = map(operator.index, crop)
    except TypeError, ValueError:
        raise InvalidInputError(f"Cannot crop to {crop!r}. Give x, y, width and height in whole pixels.") from None
    return x, y, width, height


def clip_crop(crop: Crop, size: Size) -> Crop:
    """The part of `crop` that lies inside a picture of `size`."""
    x, y, width, height = crop
    if not (0 <= x < size[0] and 0 <= y < size[1] and width > 0 and height > 0):
        raise InvalidInputError(
            f"The crop {x},{y},{width},{height} holds no pixel of the {size[0]}×{size[1]} picture. "
            "Give X,Y,W,H with the corner inside it and positive sides."
        )
    return x, y, min(width, size[0] - x), min(height, size[1] - y)


def stored_box(crop: Crop, stored: Size, orientation: int) -> tuple[int, int, int, int]:
    """Left, top, right and bottom of an upright crop, in the pixels as they are stored."""
    x, y, width, height = clip_crop(crop, upright_size(stored, orientation))
    if orientation >= 5:
        x, y, width, height = y, x, height, width
    if orientation in (2, 3, 7, 8):
        x = stored[0] - x - width
    if orientation in (3, 4, 6, 7):
        y = stored[1] - y - height
    return x, y, x + width, y + height
