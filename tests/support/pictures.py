"""Small pictures for tests."""

import io

import numpy as np
from PIL import Image


def picture(seed, size=(48, 32)):
    """Smooth random colours: distinct for each seed, and little changed by JPEG."""
    coarse = np.random.default_rng(seed).integers(0, 256, (3, 4, 3), np.uint8)
    return Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC)


def encoded(image, format="PNG", **options):
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


def write_photos(folder, seeds, size=(48, 32), suffix="png"):
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{seed:04}.{suffix}" for seed in seeds]
    for seed, path in zip(seeds, paths, strict=True):
        picture(seed, size).save(path)
    return paths


def difference(a, b):
    assert np.shape(a) == np.shape(b)
    return np.abs(np.asarray(a, float) - np.asarray(b, float)).mean()


def shot(taken=None, make=None, model=None, fraction=None):
    """EXIF as a camera writes it."""
    exif = Image.Exif()
    exif.update({tag: value for tag, value in {271: make, 272: model}.items() if value is not None})
    exif[0x8769] = {tag: value for tag, value in {36867: taken, 37521: fraction}.items() if value is not None}
    return exif
