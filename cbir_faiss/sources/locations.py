"""Locations: absolute paths or URLs as bytes, with `/` between their parts. A folder's ends in `/`."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from cbir_faiss.errors import InvalidInputError
from cbir_faiss.sources.identity import as_stored

type PathLike = str | os.PathLike[str]

_URL = re.compile(rb"[a-z][a-z0-9+]+://")


def flattened(paths: Iterable[PathLike | Iterable[PathLike]]) -> list[PathLike]:
    flat = [
        path
        for one in paths
        for path in (one if isinstance(one, Iterable) and not isinstance(one, str | bytes) else [one])
    ]
    for path in flat:
        if not isinstance(path, str | os.PathLike):
            raise InvalidInputError(f"A {type(path).__name__} is not a path. Pictures in memory go in with `put`.")
    return flat


def is_url(location: bytes) -> bool:
    return bool(_URL.match(location))


def spellings(path: PathLike) -> Iterator[bytes]:
    """The locations under which a user's path may be indexed, the one without any links first."""
    given = os.fsencode(path)
    if is_url(given):
        yield given.rstrip(b"/")
        return
    absolute = Path(os.path.expanduser(path)).absolute()
    real = Path(os.path.realpath(absolute))
    yield _location(as_stored(real))
    yield _location(real)
    for resolved in absolute.parents if real != absolute else ():
        if ".." in (rest := absolute.relative_to(resolved)).parts:
            return
        yield _location(Path(os.path.realpath(resolved), rest))


def _location(path: Path) -> bytes:
    return os.fsencode(path.as_posix()).rstrip(b"/")


def real_location(location: bytes) -> bytes:
    return _location(Path(os.fsdecode(os.path.realpath(location))))


def folder_location(path: PathLike) -> bytes:
    return next(spellings(path)) + b"/"


def shown(location: bytes) -> str:
    """The path or URL as users see it. `os.fsencode` gives its bytes back."""
    text = os.fsdecode(location)
    return text.rstrip("/") if is_url(location) else os.path.normpath(text)


def suffix(location: bytes) -> str:
    return os.fsdecode(os.path.splitext(location)[1]).lower()


def below(folder: bytes) -> tuple[bytes, bytes]:
    """The range of byte strings that start with `folder`. The empty folder is a whole root."""
    return folder, folder + b"\xff" * 1025  # longer than any file name or object key


def enclosing_folders(location: bytes) -> Iterator[bytes]:
    """`location` as a folder, then each folder above it."""
    end = len(location)
    while end >= 0:
        yield location[:end] + b"/"
        end = location.rfind(b"/", 0, end)
