"""What a picture's header says about the shot: when it was taken, and with what."""

import re
from datetime import datetime
from typing import IO, NamedTuple

from PIL import ExifTags, Image

VERSION = 1
"""Indexes record this. Raise it when `Details` gains a field, and the next refresh reads every header again."""

_DATE = re.compile(r"(\d{4})[:/.-](\d\d)[:/.-](\d\d)[ T](\d\d)[:.-](\d\d)(?:[:.-](\d\d))?(?:\.(\d+))?(?:Z|[+-][\d:]+)?")
_TIMES = (
    (ExifTags.Base.DateTimeOriginal, ExifTags.Base.SubsecTimeOriginal),
    (ExifTags.Base.DateTimeDigitized, ExifTags.Base.SubsecTimeDigitized),
)
_LONGEST_NAME = 200


class Details(NamedTuple):
    taken: datetime | None = None
    """On the camera's clock, without a time zone."""
    camera: str | None = None


def are_separate_shots(first: Details, second: Details) -> bool:
    """Whether one camera took them at two moments. An export may drop the fraction of a second."""
    if not (first.taken and second.taken) or first.camera != second.camera:
        return False
    if first.taken.microsecond and second.taken.microsecond:
        return first.taken != second.taken
    return first.taken.replace(microsecond=0) != second.taken.replace(microsecond=0)


def details_of(image: Image.Image, file: IO[bytes] | None = None) -> Details:
    """It decodes no pixel, and broken EXIF counts as none. Give the `file` of an image that is not yet loaded."""
    tags = exif_tags(
        image, image.info.get("exif") or (_late_png_exif(file) if file and image.format == "PNG" else None)
    )
    # The time of the last change (DateTime) is an editor's, so it never stands in.
    taken = next((_moment(tags[time], tags.get(fraction)) for time, fraction in _TIMES if time in tags), None)
    return Details(taken, _camera(_text(tags.get(ExifTags.Base.Make)), _text(tags.get(ExifTags.Base.Model))))


def exif_tags(image: Image.Image, block: bytes | None) -> dict[int, object]:
    if not block and image.format != "TIFF":
        return {}
    try:
        exif = image.getexif() if image.format == "TIFF" else Image.Exif()
        if block:
            exif.load(block)
        return {**exif, **exif.get_ifd(ExifTags.IFD.Exif)}
    except Exception:  # Pillow raises anything from SyntaxError to struct.error here
        return {}


def _late_png_exif(file: IO[bytes]) -> bytes | None:
    """An EXIF chunk after the pixels, which Pillow finds only by decoding them."""
    position = 8
    while file.seek(position) and len(header := file.read(8)) == 8 and header[4:].isalpha():
        length = int.from_bytes(header[:4])
        if header[4:] == b"eXIf":
            return file.read(min(length, 2**20))
        position += 12 + length
    return None


def _text(value: object) -> str:
    if not isinstance(value, str | bytes):
        return ""
    raw = value if isinstance(value, bytes) else value.encode("latin-1", "replace")  # as Pillow decoded it
    return " ".join(raw.partition(b"\0")[0].decode(errors="replace").split())[:_LONGEST_NAME]


def _moment(time: object, fraction: object) -> datetime | None:
    if not (found := _DATE.fullmatch(_text(time))):
        return None
    *fields, own_fraction = found.groups("")
    digits = own_fraction or _text(fraction)
    year, month, day, hour, minute, second = (int(field or 0) for field in fields)
    try:
        microsecond = int(digits[:6].ljust(6, "0")) if digits.isdecimal() else 0
        return datetime(year, month, day, hour, minute, second, microsecond)
    except ValueError:
        return None


def _camera(make: str, model: str) -> str | None:
    """Most models repeat their maker, as `NIKON D750` by `NIKON CORPORATION` does."""
    repeats = make and model.casefold().startswith(make.split()[0].casefold())
    return (model if repeats else f"{make} {model}".strip()) or None
