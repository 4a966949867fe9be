"""Which files are pictures, and how their headers are opened."""

import functools
import importlib
import importlib.util
import os
from typing import IO

import PIL
from PIL import Image, ImageFile, JpegImagePlugin

from cbir_faiss.errors import MissingExtraError, UnreadableImageError, UnsupportedImageError
from cbir_faiss.images import overlooked, pixel_limit, raw

_READER = 4
"""Raise it with any change that reads a file that was refused before."""

# An allow-list, because Pillow would hand EPS to Ghostscript.
_PLUGINS = {
    "PNG": "PngImagePlugin",
    "WEBP": "WebPImagePlugin",
    "GIF": "GifImagePlugin",
    "TIFF": "TiffImagePlugin",
    "BMP": "BmpImagePlugin",
    "AVIF": "AvifImagePlugin",
    "JPEG2000": "Jpeg2KImagePlugin",
    "PPM": "PpmImagePlugin",
}
# These decoders hand over finished frames of their own, which Pillow copies.
_BYTES_PER_PIXEL = {"WEBP": 16, "AVIF": 16, "HEIF": 16, "JPEG2000": 28, "JXL": 16}
_EXTRAS = {
    "HEIF": ("HEIC", "heic", "pillow_heif"),
    "RAW": ("camera RAW", "raw", "rawpy"),
    "JXL": ("JPEG XL", "jxl", "pillow_jxl"),
}
"""What users call each format, its extra, and the module that reads it."""
READER_EXTRAS = {extra for _, extra, _ in _EXTRAS.values()}
_JXL_STARTS = (b"\xff\x0a", b"\0\0\0\x0cJXL \r\n\x87\n")
_PREFIX_BYTES = 64
_HEIF_BRANDS = {b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"hevm", b"hevs", b"mif1", b"msf1"}


def _suffixes(names: str) -> frozenset[str]:
    return frozenset(f".{name}" for name in names.split())


RAW_SUFFIXES = _suffixes(
    "3fr arw cr2 cr3 crw dcr dng erf fff gpr iiq k25 kdc mef mos mrw nef nrw orf ori pef raf raw rw2 rwl "
    "sr2 srf srw x3f"
)
PICTURE_SUFFIXES = RAW_SUFFIXES | _suffixes(
    "jpg jpeg jpe jfif mpo png apng webp avif avifs gif bmp tif tiff heic heif hif jp2 j2k j2c jpf jpx jxl pbm pgm "
    "ppm pnm"
)
UNSUPPORTED_SUFFIXES = _suffixes(
    "ai cur dcm dds dib emf eps exr fit fits hdr icns ico jxr kra pam pcd pct pcx pfm pict psb psd qoi sgi "
    "svg svgz tga wdp wmf xbm xcf xpm"
)


@functools.cache
def _is_installed(module: str) -> bool:
    return importlib.util.find_spec(module) is not None


def reader_version() -> str:
    """All that decides which files can be read. When it changes, those that could not are tried again."""
    extras = (extra for _, extra, module in _EXTRAS.values() if _is_installed(module))
    return " ".join([str(_READER), "pillow", PIL.__version__, *extras])


def open_header(file: IO[bytes], name: str) -> ImageFile.ImageFile:
    """Identify a picture by its content and read its header, but none of its pixels."""
    image = _identify(file, name)
    pixel_limit.check(image.size)
    overlooked.note(image, file)
    return image


def is_picture(start: bytes) -> bool:
    """Whether a file's first bytes are those of a format that we read."""
    return _format_of(start[:_PREFIX_BYTES]) is not None


def format_of(file: IO[bytes]) -> str | None:
    """By its first bytes. A TIFF may still prove to be a RAW file."""
    file.seek(0)
    prefix = file.read(_PREFIX_BYTES)
    file.seek(0)
    return _format_of(prefix)


def _format_of(prefix: bytes) -> str | None:
    if prefix.startswith(b"\xff\xd8\xff"):
        return "JPEG"
    if prefix.startswith(_JXL_STARTS):
        return "JXL"
    if raw.starts_as_raw(prefix):
        return "RAW"
    if prefix[4:8] == b"ftyp" and prefix[8:12] in _HEIF_BRANDS and b"avif" not in prefix:
        return "HEIF"
    for format_name, plugin in _PLUGINS.items():
        if format_name not in Image.OPEN:
            importlib.import_module(f"PIL.{plugin}")
        if (accepts := Image.OPEN[format_name][1]) and accepts(prefix) is True:
            return format_name
    return None


def _identify(file: IO[bytes], name: str) -> ImageFile.ImageFile:
    format_name, ending = format_of(file), os.path.splitext(name)[1].lower()
    if format_name is None:
        if not file.read(1):
            raise UnreadableImageError(name, "the file is empty")
        if ending in UNSUPPORTED_SUFFIXES | RAW_SUFFIXES:
            raise UnsupportedImageError(name, f"{'such ' * (ending in RAW_SUFFIXES)}{ending} files are not read")
        raise UnreadableImageError(name, "it is not in a picture format that we read")
    if format_name == "TIFF" and raw.tiff_holds_raw(file, ending in RAW_SUFFIXES):
        format_name = "RAW"
    if (needs := _EXTRAS.get(format_name)) and not _is_installed(needs[2]):
        raise MissingExtraError(f"Reading {needs[0]}", needs[1])
    if format_name == "JPEG":
        return JpegImagePlugin.JpegImageFile(file)  # also the first frame of an MPO
    if format_name == "RAW":
        return raw.RawFile(file, name)
    if format_name == "JXL":
        from cbir_faiss.images.jxl import JxlFile

        return JxlFile(file, name, _BYTES_PER_PIXEL["JXL"])
    if format_name == "HEIF":
        from pillow_heif import HeifImageFile

        return HeifImageFile(file)
    if format_name == "JPEG2000":
        from cbir_faiss.images.jpeg2000 import Jpeg2000File

        return Jpeg2000File(file, name)
    return Image.OPEN[format_name][0](file, "")


def decoding_bytes(image: ImageFile.ImageFile) -> int:
    """An upper estimate of the memory that decoding takes, from the header and any draft scale."""
    pixels = image.width * image.height
    if image.format == "JPEG":
        scale = image.decoderconfig[0] if image.decoderconfig else 1
        # A progressive JPEG holds every 16-bit coefficient, whatever the scale.
        coefficients = 2 * len(image.getbands()) * pixels * scale**2 if "progressive" in image.info else 0
        return 5 * pixels + coefficients
    return pixels * _BYTES_PER_PIXEL.get(image.format or "", 10)
