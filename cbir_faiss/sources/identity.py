"""Which file a path leads to, and how its folder spells it."""

import contextlib
import os
import unicodedata
from pathlib import Path

type Identity = tuple[int, int]


def identity_of(status: os.stat_result) -> Identity | None:
    """None on a file system that numbers no files."""
    return (status.st_dev, status.st_ino) if status.st_ino else None


def identity(path: str | bytes | Path) -> Identity | None:
    try:
        return identity_of(os.stat(path))
    except OSError, ValueError:
        return None


def folded(name: str) -> str:
    return unicodedata.normalize("NFD", name).casefold()


def as_stored(path: Path) -> Path:
    """A path without links, in its folders' own letter case and Unicode form. `realpath` keeps the typed ones."""
    stored = path.anchor
    for name in path.parts[1:]:
        others = {name.swapcase(), *(unicodedata.normalize(form, name) for form in ("NFC", "NFD"))} - {name}
        # Listing a folder is slow, so it is done only where another spelling is answered too.
        if any(os.path.lexists(os.path.join(stored, other)) for other in others):
            with contextlib.suppress(OSError):
                listed = os.listdir(stored)
                if name not in listed and os.path.lexists(os.path.join(stored, name)):
                    name = next((one for one in listed if folded(one) == folded(name)), name)
        stored = os.path.join(stored, name)
    return Path(stored)
