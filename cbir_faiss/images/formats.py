"""Which files are pictures, and how their headers are opened."""

import functools
import importlib
import importlib.util
import os
from typing import IO

import PIL
from PIL import Image, ImageFile, JpegImagePlugin

from cbir_faiss.errors import MissingExtraError, UnreadableImageError, UnsupportedImageError
from cbir_faiss.images import pixel_limit

_READER = 3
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
_BYTES_PER_PIXEL = {"WEBP": 16, "AVIF": 16, "HEIF": 16, "JPEG2000": 28}
_PREFIX_BYTES = 64
_HEIF_BRANDS = {b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"hevm", b"hevs", b"mif1", b"msf1"}


def _suffixes(names: str) -> frozenset[str]:
    return frozenset(f".{name}" for name in names.split())


PICTURE_SUFFIXES = _suffixes(
    "jpg jpeg jpe jfif mpo png apng webp avif avifs gif bmp tif tiff heic heif hif jp2 j2k j2c jpf jpx pbm pgm ppm pnm"
)
RAW_SUFFIXES = _suffixes(
    "3fr arw cr2 cr3 crw dcr dng erf fff gpr iiq k25 kdc mef mos mrw nef nrw orf ori pef raf raw rw2 rwl "
    "sr2 srf srw x3f"
)
UNSUPPORTED_SUFFIXES = _suffixes(
    "ai cur dcm dds dib emf eps exr fit fits hdr icns ico jxl jxr kra pam pcd pct pcx pfm pict psb psd qoi sgi "
    "svg svgz tga wdp wmf xbm xcf xpm"
)


@functools.cache
def reads_heic() -> bool:
    return importlib.util.find_spec("pillow_heif") is not None


def reader_version() -> str:
    """All that decides which files can be read. When it changes, those that could not are tried again."""
    return f"{_READER} pillow {PIL.__version__}{' heic' * reads_heic()}"


def open_header(file: IO[bytes], name: str) -> ImageFile.ImageFile:
    """Identify a picture by its content and read its header, but none of its pixels."""
    image = _identify(file, name)
    pixel_limit.check(image.size)
    return image


def is_picture(start: bytes) -> bool:
    """Whether a file's first bytes are those of a format that we read."""
    return _format_of(start[:_PREFIX_BYTES]) is not None


def _format_of(prefix: bytes) -> str | None:
    if prefix.startswith(b"\xff\xd8\xff"):
        return "JPEG"
    if prefix[4:8] == b"ftyp" and prefix[8:12] in _HEIF_BRANDS and b"avif" not in prefix:
        return "HEIF"
    for format_name, plugin in _PLUGINS.items():
        if format_name not in Image.OPEN:
            importlib.import_module(f"PIL.{plugin}")
        if (accepts := Image.OPEN[format_name][1]) and accepts(prefix) is True:
            return format_name
    return None


def _identify(file: IO[bytes], name: str) -> ImageFile.ImageFile:
    file.seek(0)
    prefix = file.read(_PREFIX_BYTES)
    file.seek(0)
    format_name = _format_of(prefix)
    if format_name is None:
        if (ending := os.path.splitext(name)[1].lower()) in UNSUPPORTED_SUFFIXES | RAW_SUFFIXES:
            raise UnsupportedImageError(name, f"{ending} files are not read")
        raise UnreadableImageError(
            name, "it is not in a picture format that we read" if prefix else "the file is empty"
        )
    if format_name == "JPEG":
        return JpegImagePlugin.JpegImageFile(file)  # also the first frame of an MPO
    if format_name == "HEIF":
        if not reads_heic():
            raise MissingExtraError("Reading HEIC", "heic")
        from pillow_heif import HeifImageFile

        return HeifImageFile(file)
    if format_name == "TIFF":
        from cbir_faiss.images.tiff import TiffFile

        return TiffFile(file, "")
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
