"""What a worker does with a batch of files. It sees no index, so it can be a thread or another machine."""

import dataclasses
import functools
import hashlib
from collections.abc import Callable, Mapping, Sequence
from typing import IO, NamedTuple

import numpy as np
import xxhash

from cbir_faiss.errors import CbirError, MissingExtraError, UnreadableImageError, UnsupportedImageError, cause_of
from cbir_faiss.images import working
from cbir_faiss.images.formats import PICTURE_SUFFIXES, RAW_SUFFIXES, UNSUPPORTED_SUFFIXES
from cbir_faiss.images.working import decode, open_regular_file
from cbir_faiss.methods import ImageContext, Method
from cbir_faiss.sources import remote
from cbir_faiss.sources.locations import is_url, shown, suffix
from cbir_faiss.store import thumbnails

POSTPONED = "postponed"
_PATIENCE = 3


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
    return remote.download(location) if is_url(location) else open_regular_file(location)


def content_hash(file: IO[bytes]) -> bytes:
    file.seek(0)
    return hashlib.file_digest(file, xxhash.xxh3_128).digest()  # type: ignore[call-overload]


def versions(methods: Mapping[str, Method]) -> dict[str, str]:
    """All that decides which descriptors this process gives."""
    return {"the working image": str(working.VERSION)} | {name: method.revision for name, method in methods.items()}


def describing(methods: Mapping[str, Method], *, thumbnail: bool = True) -> Callable[[Sequence[bytes]], Batch]:
    """A job that can be sent to a worker. Its results have the keys of `methods`."""
    return functools.partial(describe_files, methods, versions(methods), thumbnail=thumbnail)


def hash_files(locations: Sequence[bytes]) -> Batch:
    return Batch(_each(_hash, locations))


def _each(read: Callable[[bytes], Read | Unread], locations: Sequence[bytes]) -> list[Read | Unread]:
    outcomes: list[Read | Unread] = []
    for location in locations:
        # After several failures in a row the storage is down, and each further try would wait out its retries.
        is_down = is_url(location) and len(outcomes) >= _PATIENCE and all(map(is_postponed, outcomes[-_PATIENCE:]))
        outcomes.append(outcomes[-1] if is_down else read(location))
    return outcomes


def is_postponed(outcome: Read | Unread) -> bool:
    return isinstance(outcome, Unread) and outcome.kind == POSTPONED


def _hash(location: bytes) -> Read | Unread:
    try:
        with open_original(location) as file:
            return Read(content_hash(file))
    except OSError as error:
        return _storage_fault(error)


def describe_files(
    methods: Mapping[str, Method], expected: dict[str, str], locations: Sequence[bytes], thumbnail: bool = True
) -> Batch:
    """`expected` is the writer's `versions(methods)`."""
    for part, version in versions(methods).items():
        if version != expected[part]:
            raise CbirError(
                f"A worker has version {version} of {part}, and the index needs version {expected[part]}. "
                "Install the same cbir-faiss on every worker."
            )
    contexts: list[ImageContext] = []
    batch = Batch(_each(lambda location: _read(location, contexts, thumbnail), locations))
    for name, method in methods.items() if contexts else ():
        try:
            descriptors = method.metric.checked(method.describe_batch(contexts), method.dim)
            if len(descriptors) != len(contexts):
                raise ValueError(f"it gave {len(descriptors)} rows for {len(contexts)} images")
            batch.descriptors[name] = descriptors
        except Exception as error:  # a broken plug-in must not take the other methods down
            batch.method_errors[name] = str(error) or type(error).__name__
    return batch


def _read(location: bytes, contexts: list[ImageContext], thumbnail: bool) -> Read | Unread:
    ending = suffix(location)
    if ending in RAW_SUFFIXES:  # most are TIFFs whose first frame is a tiny preview
        return Unread("unsupported", "camera RAW files are not read")
    try:
        with open_original(location) as file:
            picture = decode(file, shown(location), smooth=thumbnail)
            digest = content_hash(file)
    except MissingExtraError as error:
        return Unread("needs-extra" if error.extra == "heic" else POSTPONED, str(error))
    except UnsupportedImageError as error:
        return Unread("unsupported", error.reason)
    except UnreadableImageError as error:
        return Unread("failed" if ending in PICTURE_SUFFIXES | UNSUPPORTED_SUFFIXES else "other", error.reason)
    except MemoryError:
        return Unread(POSTPONED, "there is not enough memory to decode it")
    except OSError as error:
        fault = _storage_fault(error)
        return fault._replace(kind="other") if fault.kind == "denied" and ending not in PICTURE_SUFFIXES else fault
    contexts.append(ImageContext(picture.image))
    return Read(digest, *picture.size, thumbnails.encode(picture.smooth) if picture.smooth else b"")


def _storage_fault(error: OSError) -> Unread:
    return Unread("denied" if isinstance(error, PermissionError) else POSTPONED, cause_of(error))
