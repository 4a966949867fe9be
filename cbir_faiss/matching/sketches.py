"""Small squares that stand for a picture: the whole of it, and its content where it has plain margins.

Scans of one page, or shots of one object on white, differ most in their margins. Without those they line up.
"""

import io

import numpy as np
from PIL import Image, ImageOps, JpegImagePlugin

from cbir_faiss.errors import StorageError
from cbir_faiss.images import MAX_SIDE
from cbir_faiss.kernels import kernel

SIDE = 32
VIEWS = 2
WHOLE = (0.0, 0.0, 1.0, 1.0)
_PAPER_NOISE, _FULL_INK = 6, 24
_PLAIN_RIM = 0.9
_SPREADS = 3.9  # evenly inked content is √12 standard deviations wide, and its edges must show too

type Box = tuple[float, float, float, float]
"""Centre and size, in a picture that runs from −½ to ½."""


def sketches_of(thumbnail: bytes) -> list[tuple[np.ndarray, Box]]:
    """(3, SIDE, SIDE) YCbCr bytes, each with the box that it shows."""
    image, (width, height) = decoded(thumbnail, 2 * SIDE)
    views = [(_square(image, (0, 0, width, height)), WHOLE)]
    if (paper := _paper(np.asarray(image))) >= 0:
        image, (width, height) = decoded(thumbnail, 4 * SIDE)  # any coarser, and lines of print make a moiré
        x, y, across, down = _content(pixels := np.asarray(image), paper)
        if min(across, down) >= SIDE / 2:
            edges = np.array([x - across / 2, y - down / 2, x + across / 2, y + down / 2])
            pad = int(max(0, -edges.min(), *edges[2:] - image.size)) + 1  # the box may reach past the picture
            padded = ImageOps.expand(image, pad, tuple(np.median(pixels[0], axis=0).astype(int).tolist()))
            box = x / width - 0.5, y / height - 0.5, across / width, down / height
            views.append((_square(padded, tuple(edges + pad)), box))
    return views


def sketch_of(image: Image.Image) -> np.ndarray:
    """Of the whole picture."""
    small = image.resize((SIDE, SIDE), Image.Resampling.BILINEAR, reducing_gap=2)
    return np.asarray(small.convert("YCbCr")).transpose(2, 0, 1)


def decoded(thumbnail: bytes, least: int = MAX_SIDE, mode: str = "YCbCr") -> tuple[Image.Image, tuple[float, float]]:
    """The picture, shrunk as far as `least` pixels a side allow, and its size before rounding."""
    try:
        image = JpegImagePlugin.JpegImageFile(io.BytesIO(thumbnail))
        width, height = image.size
        image.draft(mode, (least, least))
        image.load()
    except Exception as error:  # only one of format 1, which has no checksum, gets this far
        raise StorageError("A thumbnail is damaged. Run `cbir repair`.") from error
    return image, (width / image.decoderconfig[0], height / image.decoderconfig[0])


def _square(image: Image.Image, edges: Box) -> np.ndarray:
    return np.asarray(image.resize((SIDE, SIDE), Image.Resampling.BILINEAR, edges)).transpose(2, 0, 1)


@kernel
def _paper(pixels: np.ndarray) -> int:
    """The lightness of the picture's rim, or −1 if that is not plain."""
    height, width = pixels.shape[:2]
    rim = np.zeros(256)
    for y in range(height):
        for x in range(0, width, max(1, width - 1) if 0 < y < height - 1 else 1):
            rim[pixels[y, x, 0]] += 1
    paper = int(rim.argmax())
    return paper if rim[max(0, paper - _PAPER_NOISE) : paper + _PAPER_NOISE + 1].sum() >= _PLAIN_RIM * rim.sum() else -1


@kernel
def _content(pixels: np.ndarray, paper: int) -> Box:
    """The centre and size in pixels of whatever differs from the paper, by its moments."""
    height, width = pixels.shape[:2]
    total, sum_x, sum_y, xx, yy = 1e-9, 0.0, 0.0, 0.0, 0.0
    for y in range(height):
        for x in range(width):
            ink = min(max(abs(float(pixels[y, x, 0]) - paper) - _PAPER_NOISE, 0.0), _FULL_INK)
            total, sum_x, sum_y, xx, yy = (
                total + ink,
                sum_x + ink * x,
                sum_y + ink * y,
                xx + ink * x * x,
                yy + ink * y * y,
            )
    center_x, center_y = sum_x / total, sum_y / total
    across, down = np.sqrt(abs(xx / total - center_x**2)), np.sqrt(abs(yy / total - center_y**2))
    return center_x + 0.5, center_y + 0.5, _SPREADS * across, _SPREADS * down


@kernel
def are_mostly_plain(sketches: np.ndarray) -> np.ndarray:
    """Whether half of each has one lightness, as a page or a window has."""
    plain, counts = np.zeros(len(sketches), np.bool_), np.empty(256 + _PAPER_NOISE, np.int64)
    for number in range(len(sketches)):
        counts[:] = 0
        for y in range(SIDE):
            for x in range(SIDE):
                for near in range(_PAPER_NOISE + 1):
                    counts[sketches[number, 0, y, x] + near] += 1
        plain[number] = counts.max() > SIDE * SIDE // 2
    return plain
