"""One content of the index as it is now: the files that still hold it, and its pixels."""

import dataclasses
import os
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from cbir_faiss.collection.originals import is_edited, open_unchanged
from cbir_faiss.errors import CbirError
from cbir_faiss.images.encoding import Encoding
from cbir_faiss.images.working import decode, read_encoding
from cbir_faiss.matching.lineage import Saved
from cbir_faiss.store.records import Photo

LONGEST = 8200
"""Larger pictures are compared at this size."""
_USUAL_STEPS = 7 + 3.5 * np.add.outer(np.arange(8), np.arange(8))
"""For formats whose own steps we cannot read: about those of a JPEG of ordinary quality."""


class Original(NamedTuple):
    image: Image.Image
    saved: Saved
    encoding: Encoding
    on_black: Image.Image | None
    """For a picture with transparent parts, whose white ones do not show on white."""


@dataclasses.dataclass
class Version:
    files: list[Photo]
    """Distinct files with the same bytes, the one to keep first."""
    offline: list[Photo]
    edited: list[Photo]
    is_preferred: bool

    @classmethod
    def of(cls, photos: Sequence[Photo], preferred: Collection[int]) -> Version:
        version, seen = cls([], [], [], False), set()
        # Copies get longer names.
        for photo in sorted(
            photos,
            key=lambda one: (
                one.is_online and os.path.islink(one.path),
                one.id not in preferred,
                len(one.path),
                one.path,
            ),
        ):
            if not photo.is_online:
                version.offline.append(photo)
            elif is_edited(photo):
                version.edited.append(photo)
            elif (name := _file_of(photo)) not in seen:
                seen.add(name)
                version.files.append(photo)
        version.is_preferred = any(photo.id in preferred for photo in version.files[:1])
        return version

    @property
    def photo(self) -> Photo:
        return (self.files or self.offline or self.edited)[0]

    @property
    def modified(self) -> int:
        """In nanoseconds, or 0 for an object in remote storage."""
        time, local, _ = self.photo.stamp.partition(" ")
        return int(time) if local and time.isdecimal() else 0

    def original(self) -> Original | None:
        """None if it cannot be had as it was indexed."""
        try:
            with open_unchanged(self.photo) as file:
                name = self.photo.path
                image, encoding = decode(file, name, longest=LONGEST).image, read_encoding(file, name)
                on_black = (
                    decode(file, name, longest=LONGEST, ground="black").image if encoding.may_be_transparent else image
                )
        except CbirError, OSError:
            return None
        is_opaque = on_black is image or on_black.tobytes() == image.tobytes()
        steps = _USUAL_STEPS / (8 if encoding.is_lossless else 1) if encoding.steps is None else encoding.steps
        return Original(image, Saved(image, image.convert("L"), steps), encoding, None if is_opaque else on_black)


def _file_of(photo: Photo) -> object:
    """The same for all names of one file. Its device is left out, since a share can be mounted twice."""
    try:
        status = os.stat(photo.path)
    except OSError:
        return photo.path
    return (status.st_ino, status.st_mtime_ns, status.st_ctime_ns) if status.st_ino else os.path.realpath(photo.path)
