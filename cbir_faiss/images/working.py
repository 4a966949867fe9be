"""The working image: the picture as a viewer shows it, in sRGB, at most 384 pixels a side."""

import contextlib
import errno
import io
import os
import stat
from collections.abc import Iterator
from typing import IO

import numpy as np
from PIL import Image, ImageFile

from cbir_faiss.errors import (
    CbirError,
    InvalidInputError,
    TooLargeImageError,
    UnreachableImageError,
    UnreadableImageError,
    UnsupportedImageError,
    cause_of,
)
from cbir_faiss.images import hdr, jpeg, pixel_limit, raw, second_decoder
from cbir_faiss.images.budget import DECODING
from cbir_faiss.images.details import Details, details_of
from cbir_faiss.images.encoding import Encoding, encoding_of, is_deep
from cbir_faiss.images.formats import decoding_bytes, format_of, open_header
from cbir_faiss.images.geometry import (
    MAX_SIDE,
    Crop,
    checked_crop,
    orientation_of,
    stored_box,
    working_size,
)
from cbir_faiss.images.rendering import Picture, is_dark, render

VERSION = 1
"""Indexes record this. Raise it with a change that gives most files other pixels; for a few, see `read_header`."""

type ImageSource = str | os.PathLike[str] | bytes | IO[bytes] | Image.Image | np.ndarray


def load_image(source: ImageSource, *, crop: Crop | None = None) -> np.ndarray:
    """The working image of a path, bytes, a file object, a PIL image or an array: (H, W, 3) `uint8`."""
    return np.array(read_picture(source, crop=crop).image)


def read_picture(
    source: ImageSource, *, crop: Crop | None = None, longest: int = MAX_SIDE, smooth: bool = False
) -> Picture:
    """`smooth` applies to pictures in memory."""
    crop = checked_crop(crop)
    if isinstance(source, str | os.PathLike):
        name = os.path.expanduser(source)
        try:
            with open_regular_file(name) as file:
                return decode(file, name, crop, longest)
        except OSError as error:
            raise UnreachableImageError(name, cause_of(error)) from error
    if isinstance(source, bytes | bytearray | memoryview):
        return decode(io.BytesIO(source), "the given bytes", crop, longest)
    if isinstance(source, np.ndarray):
        source = _from_array(source)
    if isinstance(source, Image.Image):
        try:
            return render(source, source.size, crop, longest, smooth)._replace(details=details_of(source))
        except OSError as error:
            raise UnreadableImageError("the given image", _reason(error)) from error
    if not hasattr(source, "read") or isinstance(source, io.TextIOBase):
        raise InvalidInputError(
            f"Cannot read a picture from a {type(source).__name__}. "
            "Give a path, bytes, a binary file, a PIL image or an RGB array."
        )
    stream, name = seekable(source)
    try:
        return decode(stream, name, crop, longest)
    except OSError as error:
        raise UnreachableImageError(name, cause_of(error)) from error


def seekable(stream: IO[bytes]) -> tuple[IO[bytes], str]:
    """Also its name."""
    name = str(getattr(stream, "name", "the given file"))
    try:
        # A member of a streamed tar file claims that it can seek, or fails at the question.
        return stream if isinstance(stream, io.BytesIO) or _has_file(stream) else io.BytesIO(_from_start(stream)), name
    except (OSError, ValueError) as error:  # a closed file raises the latter
        raise UnreachableImageError(name, cause_of(error)) from error


def _has_file(stream: IO[bytes]) -> bool:
    return isinstance(getattr(stream, "raw", stream), io.FileIO) and stream.seekable()


def _from_start(stream: IO[bytes]) -> bytes:
    with contextlib.suppress(AttributeError, OSError):
        if stream.tell():
            stream.seek(0)
    return stream.read()


def open_regular_file(path: str | bytes) -> IO[bytes]:
    """Open for reading, without waiting for a writer if the path is a named pipe."""
    if not stat.S_ISREG(mode := os.stat(path).st_mode):
        raise OSError("it is a folder" if stat.S_ISDIR(mode) else "it is not a regular file")
    return open(path, "rb", buffering=2**16)


def decode(
    file: IO[bytes],
    name: str,
    crop: Crop | None = None,
    longest: int = MAX_SIDE,
    *,
    smooth: bool = False,
    ground: str = "white",
) -> Picture:
    """Decode an open file. An OSError with an error number is the storage's fault, and passes through."""
    options = crop, longest, smooth, ground
    picture: Picture | None
    try:
        picture, is_cut = _by_pillow(file, name, *options)
        if not (is_cut and is_dark(picture.image)):
            return picture
    except TooLargeImageError, UnsupportedImageError:
        raise
    except UnreadableImageError as error:
        if not second_decoder.reads(format_name := format_of(file)):
            raise
        if format_name == "TIFF" and raw.tiff_holds_raw(file, False):  # it would show only the small preview
            raise
        picture, fault = None, error
    with _named_faults(name):
        if image := second_decoder.decoded(file, name, str(format_of(file))):
            return render(image, image.size, *options)._replace(details=picture.details if picture else Details())
    if picture:
        return picture
    raise fault


def _by_pillow(
    file: IO[bytes], name: str, crop: Crop | None, longest: int, smooth: bool, ground: str
) -> tuple[Picture, bool]:
    """Also whether Pillow has dropped the low bytes of its colours."""
    with _named_faults(name):
        image = open_header(file, name)
        stored, details = image.size, details_of(image, file)
        if second_decoder.is_misread(image):
            if not (whole := second_decoder.decoded(file, name, "TIFF")):
                raise UnreadableImageError(name, "the file is damaged or cut short")
            return render(whole, whole.size, crop, longest, smooth, ground)._replace(details=details), False
        is_cut = second_decoder.reads(image.format) and image.mode == "RGB" and is_deep(image)
        if image.format == "JPEG" and not jpeg.has_plain_end(file):
            with DECODING.reserve(decoding_bytes(image)):
                file.seek(0)
                image = open_header(io.BytesIO(jpeg.with_end_marker(file.read())), name)
        if image.format in ("JPEG", "JPEG2000", "RAW"):
            _draft(image, crop, longest)
        with DECODING.reserve(decoding_bytes(image)):
            picture = render(image, stored, crop, longest, smooth, ground)
            if picture.image is not image:
                del image  # the full-size pixels must be gone before the budget is handed on
            return picture._replace(details=details), is_cut


def read_header(file: IO[bytes], name: str) -> tuple[Details, bool]:
    """What `decode` would give as `details`, and whether release 0.1.0 may have seen another picture in the file."""
    with _named_faults(name):
        image = open_header(file, name)
        details = details_of(image, file)
        is_turned_by_xmp = image.format == "JPEG" and "exif" not in image.info and orientation_of(image) != 1
        is_special = image.format == "RAW" or "aperture" in image.info or hdr.coding_of(image) or is_turned_by_xmp
        encoding = encoding_of(image)
        is_deep_scan = encoding.is_deep and encoding.is_lossless
        return details, bool(is_special or is_deep_scan or encoding.may_be_transparent or encoding.has_more_frames)


def read_encoding(file: IO[bytes], name: str) -> Encoding:
    with _named_faults(name):
        return encoding_of(open_header(file, name))


@contextlib.contextmanager
def _named_faults(name: str) -> Iterator[None]:
    try:
        with pixel_limit.reading(name):
            yield
    except CbirError, MemoryError:
        raise
    except Exception as error:  # decoders raise many types on damaged files
        # A damaged offset makes Pillow seek to a place that no file has.
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise
        raise UnreadableImageError(name, _reason(error)) from error


def _reason(error: Exception) -> str:
    message = " ".join(str(error).split()).rstrip(".")
    if "truncated" in message.lower() or "cut short" in message:
        return "the file is cut short"
    return f"the file is damaged or of an unusual kind ({message or type(error).__name__})"


def _draft(image: ImageFile.ImageFile, crop: Crop | None, longest: int) -> None:
    """Let the decoder shrink by a power of 2, as far as the wanted region stays at or above its working size."""
    left, top, right, bottom = stored_box(crop, image.size, orientation_of(image)) if crop else (0, 0, *image.size)
    width, height = working_size(right - left, bottom - top, longest)
    scale = min((right - left) // width, (bottom - top) // height)
    if scale > 1:
        image.draft(None, (image.width // scale, image.height // scale))


def _from_array(array: np.ndarray) -> Image.Image:
    if not array.size or not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (3, 4))):
        raise InvalidInputError(
            f"An array of shape {array.shape} is not a picture. Give (H, W, 3) RGB, (H, W, 4) RGBA or (H, W)."
        )
    if array.dtype == np.uint16:
        array = (array >> 8).astype(np.uint8)
    elif array.dtype.kind == "f":
        if np.count_nonzero(array > 2) > array.size / 2:
            raise InvalidInputError("Floats run from 0 to 1, so this array would be all white. Divide it by 255.")
        array = np.rint(np.nan_to_num(array).clip(0, 1) * 255).astype(np.uint8)
    elif array.dtype != np.uint8:
        raise InvalidInputError(
            f"An array of {array.dtype} has no known white level. Give uint8, uint16, or floats from 0 to 1."
        )
    return Image.fromarray(array)
