"""Pictures that a program hands over, one or many."""

import io
from collections.abc import Iterable
from typing import IO, Any, cast

import numpy as np
from PIL import Image

from cbir_faiss.errors import InvalidInputError
from cbir_faiss.images.working import seekable


def each_of(pictures: Any) -> Iterable[Any]:
    """Text, bytes, files and a picture's array are iterable too, but each is one picture."""
    if hasattr(pictures, "columns"):  # a table would give its column names
        if len(pictures.columns) != 1:
            raise InvalidInputError("That is a whole table. Give the one column that holds the pictures.")
        return pictures[pictures.columns[0]]
    if isinstance(pictures, np.ndarray) and pictures.dtype.kind in "OUS":
        return pictures.ravel().tolist()
    is_pixels = isinstance(pictures, np.ndarray) and (pictures.ndim == 2 or pictures.shape[2:] in ((3,), (4,)))
    is_one = is_pixels or is_stream(pictures) or isinstance(pictures, str | bytes | bytearray | memoryview)
    return [pictures] if is_one or not isinstance(pictures, Iterable) else pictures


def is_stream(picture: object) -> bool:
    return hasattr(picture, "read") and not isinstance(picture, io.TextIOBase)


def detached(picture: Any) -> Any:
    """A form that outlives the next step of the caller's iterator, which may close a file or fill a buffer anew."""
    if is_stream(picture):
        (stream := seekable(cast(IO[bytes], picture))[0]).seek(0)
        return stream.read()
    if isinstance(picture, Image.Image):
        try:
            picture.load()
        except OSError:  # it is reported when it is read
            return picture
        (copy := picture.copy()).format = picture.format
        return copy
    if isinstance(picture, bytearray | memoryview):
        return bytes(picture)
    return picture.copy() if isinstance(picture, np.ndarray) else picture
