"""Small pictures for tests."""

import io

import numpy as np
from PIL import Image, ImageDraw, ImageFilter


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


def scene(seed, size=(600, 400), grain=3):
    """Soft shapes with texture and grain, as a stand-in for a photo."""
    random = np.random.default_rng(seed)
    pen = ImageDraw.Draw(image := picture(seed, size))
    for _ in range(90):
        corners = random.random(2) * size + random.normal(0, max(size) / 20, (random.integers(3, 6), 2))
        pen.polygon(corners.ravel().tolist(), tuple((random.integers(50, 206) + random.integers(-40, 41, 3)).tolist()))
    mottle = Image.fromarray(random.normal(0, 9, (size[1] // 8, size[0] // 8)).astype(np.float32)).resize(size)
    return grainy(np.asarray(image.filter(ImageFilter.GaussianBlur(1))) + np.asarray(mottle)[..., None], random, grain)


def grainy(pixels, random, sigma=3):
    pixels = np.asarray(pixels, np.float32)
    return Image.fromarray((pixels + random.normal(0, sigma, (*pixels.shape[:2], 1))).clip(0, 255).astype(np.uint8))


def sky(seed, size=(900, 600)):
    """A gradient, without a single corner."""
    random = np.random.default_rng(seed)
    top, bottom = np.array([(70, 120, 200), (160, 190, 220)]) + random.uniform(-35, 35, (2, 3))
    return grainy(np.linspace(top, bottom, size[1])[:, None].repeat(size[0], 1), random, 1)
