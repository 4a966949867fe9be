"""imagecodecs, for sound TIFFs and PNGs that Pillow refuses or misreads, or whose high bytes are all but empty."""

from typing import IO, cast

import numpy as np
from PIL import ExifTags, Image, TiffImagePlugin

from cbir_faiss.errors import CbirError, UnsupportedImageError
from cbir_faiss.images import pixel_limit
from cbir_faiss.images.budget import DECODING
from cbir_faiss.images.encoding import is_deep
from cbir_faiss.images.samples import to_own_range

_SEPARATE_PLANES = 2


def reads(format_name: str | None) -> bool:
    return format_name in ("TIFF", "PNG")


def is_misread(image: Image.Image) -> bool:
    """Pillow takes every uncompressed plane for 8-bit, and swaps the bytes of some compressed samples twice."""
    if not isinstance(image, TiffImagePlugin.TiffImageFile):
        return False
    if image.use_load_libtiff:
        return cast(tuple[str], image.tile[0].args)[0] in ("F;32BF", "I;16BS", "I;32BS")
    return image.tag_v2.get(TiffImagePlugin.PLANAR_CONFIGURATION) == _SEPARATE_PLANES and is_deep(image)


def decoded(file: IO[bytes], name: str, format_name: str) -> Image.Image | None:
    """In 8 bits. None if it cannot be read this way either."""
    file.seek(0)
    try:
        return _tiff(file, name) if format_name == "TIFF" else _png(file.read())
    except CbirError, MemoryError:
        raise
    except Exception:  # Pillow has already said what is wrong
        return None


def _png(data: bytes) -> Image.Image:
    import imagecodecs

    size = int.from_bytes(data[16:20]), int.from_bytes(data[20:24])
    pixel_limit.check(size)
    with DECODING.reserve(32 * size[0] * size[1]):
        samples = np.atleast_3d(imagecodecs.png_decode(data))
        return _image(samples, 1 if samples.shape[2] < 3 else 3, samples.shape[2] % 2 == 0)


def _tiff(file: IO[bytes], name: str) -> Image.Image:
    import tifffile

    kinds = tifffile.PHOTOMETRIC
    with tifffile.TiffFile(file, name="picture") as tiff:
        page = tiff.pages.first
        pixel_limit.check((page.imagewidth, page.imagelength * -(-page.samplesperpixel // 4)))
        if np.max(np.add(page.dataoffsets, page.databytecounts)) > tiff.filehandle.size:
            raise EOFError
        colors = {kinds.MINISBLACK: 1, kinds.MINISWHITE: 1, kinds.RGB: 3, kinds.CIELAB: 3, kinds.SEPARATED: 4}.get(
            page.photometric
        )
        if colors is None or page.dtype is None or page.dtype.kind not in "uif":
            raise UnsupportedImageError(name, "TIFF files with this kind of sample are not read")
        with DECODING.reserve(4 * page.nbytes):
            planes, _, height, width, together = page.shaped
            samples = np.moveaxis(page.asarray(maxworkers=1).reshape(page.shaped)[:, 0], 0, 2).reshape(
                height, width, planes * together
            )
            if page.photometric == kinds.CIELAB:
                high_bytes = (samples[..., :3] >> page.bitspersample - 8).astype(np.uint8)
                image = Image.frombytes("LAB", (width, height), high_bytes.tobytes())
            else:
                if page.dtype.kind == "u" and page.bitspersample not in (8, 16, 32):
                    samples = np.rint(samples * np.float32(255 / (2**page.bitspersample - 1))).astype(np.uint8)
                has_alpha = colors < 4 and tuple(page.extrasamples[:1]) in ((1,), (2,))
                image = _image(samples, colors, has_alpha, page.photometric == kinds.MINISWHITE)
                if has_alpha and page.extrasamples[0] == tifffile.EXTRASAMPLE.ASSOCALPHA:
                    image = Image.frombytes(image.mode[:-1] + "a", image.size, image.tobytes()).convert(image.mode)
        image.info["icc_profile"] = page.iccprofile
        image.getexif()[ExifTags.Base.Orientation] = int(page.tags.valueof("Orientation", 1))
    return image


def _image(samples: np.ndarray, colors: int, has_alpha: bool, is_negative: bool = False) -> Image.Image:
    shown = to_own_range(samples[..., :colors])
    alpha = [to_own_range(samples[..., colors : colors + 1])] if has_alpha else []
    parts = [255 - shown if is_negative else shown, *alpha]
    mode = {1: "L", 3: "RGB", 4: "CMYK"}[colors] + "A" * has_alpha
    return Image.frombytes(mode, samples.shape[1::-1], np.concatenate(parts, axis=2).tobytes())
