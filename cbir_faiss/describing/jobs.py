"""What a worker does with a batch of files. It sees no index, so it can be a thread or another machine."""

import dataclasses
import errno
import functools
import io
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, cast

import numpy as np
from PIL import Image

from cbir_faiss.errors import (
    CbirError,
    InvalidInputError,
    MissingExtraError,
    UnreadableImageError,
    UnsupportedImageError,
    cause_of,
)
from cbir_faiss.images import working
from cbir_faiss.images.details import Details
from cbir_faiss.images.formats import PICTURE_SUFFIXES, READER_EXTRAS, UNSUPPORTED_SUFFIXES
from cbir_faiss.images.geometry import Size
from cbir_faiss.images.working import Picture, decode, read_header, read_picture
from cbir_faiss.methods import ImageContext, Method
from cbir_faiss.sources.files import content_hash, open_original, pixel_hash
from cbir_faiss.sources.locations import is_url, shown, suffix

POSTPONED = "postponed"
UNHASHED, OUTDATED = b"", b"outdated"
"""In place of a hash where only a header was read: the second if the file must be described again."""
_PATIENCE = 3


class Given(NamedTuple):
    """A picture in memory, in place of a file's location."""

    picture: bytes | Image.Image | np.ndarray


class Read(NamedTuple):
    hash: bytes
    size: Size = (0, 0)
    details: Details = Details()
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


def versions(methods: Mapping[str, Method]) -> dict[str, str]:
    """All that decides which descriptors this process gives."""
    return {"the working image": str(working.VERSION)} | {name: method.revision for name, method in methods.items()}


def describing(methods: Mapping[str, Method], *, thumbnail: bool = True) -> Callable[[Sequence[bytes | Given]], Batch]:
    """A job that can be sent to a worker. Its results have the keys of `methods`."""
    return functools.partial(describe_files, methods, versions(methods), thumbnail=thumbnail)


def hash_files(locations: Sequence[bytes]) -> Batch:
    return Batch(_each(_hash, locations))


def read_headers(locations: Sequence[bytes]) -> Batch:
    return Batch(_each(_header, locations))


def _each(read: Callable[[Any], Read | Unread], locations: Sequence[bytes | Given]) -> list[Read | Unread]:
    outcomes: list[Read | Unread] = []
    for location in locations:
        # After several failures in a row the storage is down, and each further try would wait out its retries.
        is_remote = isinstance(location, bytes) and is_url(location)
        is_down = is_remote and len(outcomes) >= _PATIENCE and all(map(is_postponed, outcomes[-_PATIENCE:]))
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


def _header(location: bytes) -> Read | Unread:
    try:
        with open_original(location) as file:
            details, is_read_anew = read_header(file, shown(location))
            return Read(OUTDATED if is_read_anew else UNHASHED, details=details)
    except CbirError as error:
        return Unread("failed", getattr(error, "reason", str(error)))
    except OSError as error:
        return _storage_fault(error)


def describe_files(
    methods: Mapping[str, Method], expected: dict[str, str], locations: Sequence[bytes | Given], thumbnail: bool = True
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


def _decoded(location: bytes | Given, thumbnail: bool) -> tuple[Picture, bytes]:
    """Also its content hash."""
    if isinstance(location, Given) and not isinstance(location.picture, bytes):
        picture = read_picture(location.picture, smooth=thumbnail)
        return picture, pixel_hash(location.picture)
    with open_original(location) if isinstance(location, bytes) else io.BytesIO(cast(bytes, location.picture)) as file:
        name = shown(location) if isinstance(location, bytes) else "the given bytes"
        try:
            return decode(file, name, smooth=thumbnail), content_hash(file)
        except UnreadableImageError as error:
            # A damaged offset gives EINVAL, and on Windows so does a share that has dropped. Only that fails here too.
            if getattr(error.__cause__, "errno", None) == errno.EINVAL:
                content_hash(file)
            raise


def _read(location: bytes | Given, contexts: list[ImageContext], thumbnail: bool) -> Read | Unread:
    ending = suffix(location) if isinstance(location, bytes) else ".jpg"  # what is given is meant as a picture
    try:
        picture, digest = _decoded(location, thumbnail)
    except InvalidInputError as error:
        return Unread("failed", str(error))
    except MissingExtraError as error:
        return Unread("needs-extra" if error.extra in READER_EXTRAS else POSTPONED, str(error))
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
    return Read(digest, picture.size, picture.details, _thumbnail(picture.smooth) if picture.smooth else b"")


def _thumbnail(image: Image.Image) -> bytes:
    image.save(buffer := io.BytesIO(), "JPEG", quality=75, comment=b"")
    return buffer.getvalue()


def _storage_fault(error: OSError) -> Unread:
    return Unread("denied" if isinstance(error, PermissionError) else POSTPONED, cause_of(error))
