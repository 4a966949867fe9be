"""What a worker does with a batch of files. It sees no index, so it can be a thread or another machine."""

import dataclasses
import hashlib
from collections.abc import Sequence
from typing import IO, NamedTuple

import numpy as np
import xxhash

from cbir_faiss.collection import thumbnails
from cbir_faiss.collection.locations import shown, suffix
from cbir_faiss.errors import MissingExtraError, NotAnImageError, UnreadableImageError
from cbir_faiss.images.formats import PICTURE_SUFFIXES, RAW_SUFFIXES, UNSUPPORTED_SUFFIXES
from cbir_faiss.images.working import decode, open_regular_file
from cbir_faiss.methods import ImageContext, Method

POSTPONED = "postponed"


class Read(NamedTuple):
    hash: bytes
    width: int = 0
    height: int = 0
    thumbnail: bytes = b""


class Unread(NamedTuple):
    kind: str
    """A `Failure` kind; `other` for a file that is no picture; `postponed` where the storage failed."""
    reason: str


@dataclasses.dataclass
class Batch:
    outcomes: list[Read | Unread]
    descriptors: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    """By method: one row for each `Read`."""
    method_errors: dict[str, str] = dataclasses.field(default_factory=dict)


def open_original(location: bytes) -> IO[bytes]:
    return open_regular_file(location)


def content_hash(file: IO[bytes]) -> bytes:
    file.seek(0)
    return hashlib.file_digest(file, xxhash.xxh3_128).digest()  # type: ignore[arg-type]


def hash_files(locations: Sequence[bytes]) -> Batch:
    outcomes: list[Read | Unread] = []
    for location in locations:
        try:
            with open_original(location) as file:
                outcomes.append(Read(content_hash(file)))
        except OSError as error:
            outcomes.append(_storage_fault(error))
    return Batch(outcomes)


def describe_files(methods: Sequence[Method], locations: Sequence[bytes], thumbnail: bool = True) -> Batch:
    contexts: list[ImageContext] = []
    batch = Batch([_read(location, contexts, thumbnail) for location in locations])
    for method in methods if contexts else ():
        try:
            descriptors = method.metric.checked(method.describe_batch(contexts), method.dim)
            if len(descriptors) != len(contexts):
                raise ValueError(f"it gave {len(descriptors)} rows for {len(contexts)} images")
            batch.descriptors[method.name] = descriptors
        except Exception as error:  # a broken plug-in must not take the other methods down
            batch.method_errors[method.name] = str(error) or type(error).__name__
    return batch


def _read(location: bytes, contexts: list[ImageContext], thumbnail: bool) -> Read | Unread:
    ending = suffix(location)
    if ending in RAW_SUFFIXES:  # most are TIFFs whose first frame is a tiny preview
        return Unread("unsupported", "camera RAW files are not read")
    try:
        with open_original(location) as file:
            picture = decode(file, shown(location))
            digest = content_hash(file)
    except MissingExtraError as error:
        return Unread("needs-extra", str(error))
    except UnreadableImageError as error:
        if ending in UNSUPPORTED_SUFFIXES and isinstance(error, NotAnImageError):
            return Unread("unsupported", f"{ending} files are not read")
        return Unread(
            "failed" if ending in PICTURE_SUFFIXES | UNSUPPORTED_SUFFIXES else "other", error.reason
        )
    except MemoryError:
        return Unread(POSTPONED, "there is not enough memory to decode it")
    except OSError as error:
        fault = _storage_fault(error)
        return (
            fault._replace(kind="other")
            if fault.kind == "denied" and ending not in PICTURE_SUFFIXES
            else fault
        )
    contexts.append(ImageContext(picture.image))
    return Read(digest, *picture.size, thumbnails.encode(picture.image) if thumbnail else b"")


def _storage_fault(error: OSError) -> Unread:
    return Unread("denied" if isinstance(error, PermissionError) else POSTPONED, error.strerror or str(error))
