"""What a picture's header says about how it was saved, and so about whether it is an original."""

from typing import Any, NamedTuple

import numpy as np
from PIL import ExifTags, ImageFile, JpegImagePlugin, TiffImagePlugin

from cbir_faiss.images.details import exif_tags

_LOSSLESS = {"PNG", "BMP", "PPM", "TIFF"}
_LESSER_IMAGE = 1 | 4
"""A TIFF directory that holds a preview or a mask."""


class Encoding(NamedTuple):
    steps: np.ndarray | None
    """A JPEG's 8×8 quantisation of lightness."""
    jpeg_options: dict[str, Any] | None
    """With which Pillow saves a JPEG as this one was saved."""
    is_lossless: bool
    has_palette: bool
    is_deep: bool
    """More than 8 bits a sample."""
    is_raw: bool
    may_be_transparent: bool
    has_more_frames: bool
    has_maker_note: bool
    """Cameras write one, and most exports drop it."""
    is_web_format: bool


def encoding_of(image: ImageFile.ImageFile) -> Encoding:
    """For an image that is not yet loaded. It leaves it at another frame."""
    tables = getattr(image, "quantization", None)
    return Encoding(
        steps=np.reshape(tables[min(tables)], (8, 8)).astype(np.float32) if tables else None,
        jpeg_options={"qtables": tables, "subsampling": JpegImagePlugin.get_sampling(image)} if tables else None,
        is_lossless=image.format in _LOSSLESS
        and image.mode != "P"
        and "jpeg" not in str(image.info.get("compression")),
        has_palette=image.mode == "P",
        is_deep=is_deep(image),
        is_raw=image.format == "RAW",
        may_be_transparent=image.has_transparency_data,
        has_maker_note=ExifTags.Base.MakerNote in exif_tags(image, image.info.get("exif")),
        is_web_format=image.format in ("WEBP", "GIF", "AVIF"),
        has_more_frames=_has_more_frames(image),
    )


def is_deep(image: ImageFile.ImageFile) -> bool:
    bits = max(*getattr(image, "tag_v2", {}).get(TiffImagePlugin.BITSPERSAMPLE, (8,)), image.info.get("bit_depth", 8))
    return bits > 8 or (image.format == "PNG" and ";16" in str(image.tile))


def _has_more_frames(image: ImageFile.ImageFile) -> bool:
    if image.format == "JXL":  # its reader does not say, but a repacked JPEG has only one
        return not getattr(image, "jpeg", False)
    if not isinstance(image, TiffImagePlugin.TiffImageFile):
        return bool(getattr(image, "is_animated", False))
    for frame in range(1, image.n_frames):
        image.seek(frame)
        if not image.tag_v2.get(ExifTags.Base.NewSubfileType, 0) & _LESSER_IMAGE:
            return True
    return False
