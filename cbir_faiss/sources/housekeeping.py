"""Folders that hold no photos of the user's own: recycle bins, snapshots, and applications' previews."""

import re
from collections.abc import Sequence

_NAMES = re.compile(
    rb"\$recycle\.bin|recycler|recycled|[@#]recycle|@recently-snapshot|[@#~]snapshot|@eadir|@__thumb|@transcode"
    rb"|system volume information|lost\+found|.*\.lrdata|__macosx",
    re.IGNORECASE | re.DOTALL,
)
_LIBRARIES = re.compile(
    rb".*\.(photoslibrary|photolibrary|aplibrary|migratedphotolibrary|cocatalog)", re.IGNORECASE | re.DOTALL
)
_ORIGINALS = (b"originals", b"masters")


def is_housekeeping(parent: bytes, name: bytes) -> bool:
    """For a folder and the one that it lies in, by their names."""
    if _LIBRARIES.fullmatch(parent):
        return name.lower() not in _ORIGINALS
    return bool(_NAMES.fullmatch(name)) or (parent.lower(), name.lower()) == (b"captureone", b"cache")


def is_passed_over(top: bytes, folders: Sequence[bytes]) -> bool:
    """Whether a listing from the folder `top` stops on its way down through these."""
    parents = [top.rstrip(b"/").rpartition(b"/")[2], *folders]
    return any(
        name.startswith(b".") or is_housekeeping(parent, name) for parent, name in zip(parents, folders, strict=False)
    )
