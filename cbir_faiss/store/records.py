"""What the catalog says of a photo, and of a file that is none."""

import dataclasses
import os
from datetime import datetime
from typing import Any, NamedTuple

from cbir_faiss.images.details import Details
from cbir_faiss.sources.locations import is_url

NO_PICTURE = b""
"""The content hash of an image that is known only by its descriptors."""
FAILED_KINDS = ("failed", "denied")
SKIPPED_KINDS = ("unsupported", "needs-extra")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Photo:
    """An indexed photo."""

    id: int
    """Never reused; it survives edits, moves and compaction."""
    path: str
    """An absolute path or a URL. For a picture that was put in, its key, which is never opened."""
    size: int
    """Bytes."""
    width: int
    height: int
    taken: datetime | None = None
    """When it was shot, on the camera's clock."""
    camera: str | None = None
    key: str | None = None
    """The user's own name for it."""
    metadata: dict[str, Any] = dataclasses.field(default_factory=dict, hash=False)
    """The user's own."""
    hash: bytes = dataclasses.field(repr=False)
    stamp: str = dataclasses.field(repr=False)

    @property
    def details(self) -> Details:
        return Details(self.taken, self.camera)

    @property
    def is_online(self) -> bool:
        """Whether its file is there now. Object storage is not asked."""
        return self.key is None and (is_url(os.fsencode(self.path)) or os.path.exists(self.path))


class Failure(NamedTuple):
    """A picture file that is not in the index."""

    path: str
    kind: str
    """One of `FAILED_KINDS` or `SKIPPED_KINDS`."""
    reason: str

    @property
    def is_skipped(self) -> bool:
        """Whether it is a picture of a kind that this install does not read."""
        return self.kind in SKIPPED_KINDS


class File(NamedTuple):
    """A file as a listing saw it."""

    location: bytes
    root: int
    path: bytes
    size: int
    stamp: str
    id: int | None
    """The image that the catalog has at this path."""
    hash: bytes | None
    """That image's content."""

    @property
    def columns(self) -> dict[str, Any]:
        return {"root": self.root, "path": self.path, "size": self.size, "stamp": self.stamp}
