"""Our own limit on a picture's pixels, in place of Pillow's, which refuses 200 MP phone photos.

Pillow's is one setting for the whole process, and belongs to the program that imports us. So it stays as it is, and
its check gives way to ours only while we read a file.
"""

import contextlib
import contextvars
from collections.abc import Iterator
from typing import Any

from PIL import Image

from cbir_faiss.errors import TooLargeImageError

MAX_PIXELS = 1_200_000_000
"""Above an A3 sheet scanned at 2400 dpi."""

_reading: contextvars.ContextVar[str | None] = contextvars.ContextVar("reading", default=None)
_pillows_check = Image._decompression_bomb_check


def check(size: tuple[int, int], *arguments: Any, **options: Any) -> None:
    if (name := _reading.get()) is None:
        _pillows_check(size, *arguments, **options)
    elif size[0] * size[1] > MAX_PIXELS:
        raise TooLargeImageError(
            name, f"{size[0]}×{size[1]} pixels is past the limit of {MAX_PIXELS // 10**6} megapixels"
        )


Image._decompression_bomb_check = check


@contextlib.contextmanager
def reading(name: str) -> Iterator[None]:
    token = _reading.set(name)
    try:
        yield
    finally:
        _reading.reset(token)
