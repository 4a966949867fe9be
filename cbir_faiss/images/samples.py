"""From any of Pillow's modes to opaque 8-bit samples, and from those to sRGB."""

import functools
import io

import numpy as np
from PIL import Image, TiffImagePlugin

DARK = 16
"""A picture with no level as high as this shows nothing."""
_PNG_KEY_SCALES = {"L;2": 85, "L;4": 17, "RGB;16B": 1 / 256}


def scale_color_key(image: Image.Image) -> None:
    """Bring a PNG's transparent colour to 8 bits, as Pillow does for its pixels. Call it before loading."""
    if image.format != "PNG" or "transparency" not in image.info:
        return
    scale = _PNG_KEY_SCALES.get(next((tile.args for tile in getattr(image, "tile", ())), ""))
    key = image.info["transparency"]
    if scale and isinstance(key, tuple):
        image.info["transparency"] = tuple(int(sample * scale) for sample in key)
    elif scale and key * scale <= 255:
        image.info["transparency"] = int(key * scale)


def opaque_8_bit(image: Image.Image, ground: str = "white") -> Image.Image:
    """The picture over a ground, in mode L, RGB, CMYK or LAB."""
    if image.mode == "F" or image.mode.startswith("I"):
        return _shallow(image)
    if image.format == "BMP" and image.mode == "RGBA" and not image.getchannel("A").getbbox():
        return image.convert("RGB")  # most programs leave the fourth byte empty
    if image.has_transparency_data:
        grey = image.mode in ("1", "L", "LA", "La")
        with_alpha = "LA" if grey else "RGBA"
        front = image if image.mode == with_alpha else image.convert(with_alpha)
        flat = Image.new("L" if grey else "RGB", image.size, ground)
        flat.paste(front, mask=front)
        return flat
    if image.mode in ("L", "RGB", "CMYK", "LAB"):
        return image
    return image.convert("L" if image.mode == "1" else "RGB")


def _shallow(image: Image.Image) -> Image.Image:
    """Deep grey samples keep their high byte; floats run from 0 to 1. Nothing is stretched."""
    tags = getattr(image, "tag_v2", {})
    bits = tags.get(TiffImagePlugin.BITSPERSAMPLE, (16,))[0]
    signed = tags.get(TiffImagePlugin.SAMPLEFORMAT, (1,))[0] == 2
    key = image.info.get("transparency")
    shallow = np.empty((image.height, image.width), np.uint8)
    strip = max(1, 2**22 // image.width)  # strips keep the temporary arrays of a large scan small
    for top in range(0, image.height, strip):
        deep = np.asarray(image.crop((0, top, image.width, min(top + strip, image.height))))
        if image.mode == "F":
            samples = np.rint(np.nan_to_num(deep).clip(0, 1) * 255)
        else:  # Pillow holds unsigned 32-bit samples as signed ones
            samples = _high_bytes(deep if signed or bits < 32 else deep.view(np.uint32), bits, signed)
        shallow[top : top + strip] = samples if key is None else np.where(deep == key, 255, samples)
    white_is_zero = tags.get(TiffImagePlugin.PHOTOMETRIC_INTERPRETATION) == 0
    return Image.fromarray(255 - shallow if white_is_zero else shallow)


def _high_bytes(samples: np.ndarray, bits: int, signed: bool) -> np.ndarray:
    return (samples >> (bits - 8 - signed)).clip(0, 255).astype(np.uint8)


def to_srgb(image: Image.Image, profile: object) -> Image.Image:
    """Convert through the embedded profile. A broken or mismatched one is ignored, as viewers do."""
    if isinstance(profile, bytes) and profile:
        source = image.convert("L") if profile[16:20] == b"GRAY" and _is_grey(image) else image
        if transform := _transform(profile, source.mode):
            return transform.point(source)
    return image if image.mode == "RGB" else image.convert("RGB")


def _is_grey(image: Image.Image) -> bool:
    """Pillow opens some grey pictures (palettes, 16 bits with alpha) as RGB."""
    return image.mode == "RGB" and not np.ptp(np.asarray(image), axis=2).any()


@functools.lru_cache(maxsize=32)
def _transform(profile: bytes, mode: str) -> Image.ImagePointHandler | None:
    from PIL import ImageCms

    try:
        embedded = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        # The one-pixel cache that lcms keeps in a transform would be shared between threads.
        return ImageCms.buildTransform(
            embedded, ImageCms.createProfile("sRGB"), mode, "RGB", flags=ImageCms.Flags.NOCACHE
        )
    except OSError, ImageCms.PyCMSError:
        return None


def to_own_range(samples: np.ndarray) -> np.ndarray:
    """Any samples as bytes. Sensors and programs often fill only the low 8 to 12 bits, or count floats up to 255."""
    if samples.dtype == np.uint8:
        return samples
    if samples.dtype.kind != "f" and samples.itemsize > 1:
        high = _high_bytes(samples, 8 * samples.itemsize, samples.dtype.kind == "i")
        if high.max() >= DARK:
            return high
    values = np.nan_to_num(samples, posinf=0).clip(0)
    highest = float(values.max())
    if samples.dtype.kind == "f":
        white = 1.0 if np.median(values) <= 2 and highest < 64 else max(255, 2 ** int(highest).bit_length() - 1)
    else:
        white = 2 ** max(8, -(-int(highest).bit_length() // 2) * 2) - 1
    return np.rint(np.minimum(values * np.float32(255 / white), 255)).astype(np.uint8)
