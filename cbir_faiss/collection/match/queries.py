"""Queries for `match`: the files of folders, and each one's pixels, bytes and identity."""

import contextlib
import io
import os
from collections.abc import Iterable, Iterator
from typing import IO, NamedTuple, cast

from cbir_faiss.collection.originals import Example, picture_of
from cbir_faiss.errors import InvalidInputError, UnreachableImageError, cause_of
from cbir_faiss.images.formats import PICTURE_SUFFIXES, UNSUPPORTED_SUFFIXES, format_of
from cbir_faiss.images.given import is_stream
from cbir_faiss.images.working import decode, open_regular_file, seekable
from cbir_faiss.matching.query import LONGEST, Sought
from cbir_faiss.sources.files import content_hash, open_original
from cbir_faiss.sources.listing import FolderListing
from cbir_faiss.sources.locations import folder_location, suffix
from cbir_faiss.sources.territory import Territory
from cbir_faiss.store.reader import Snapshot
from cbir_faiss.store.records import Photo

_NAMED_AS_PICTURES = PICTURE_SUFFIXES | UNSUPPORTED_SUFFIXES


class Asked(NamedTuple):
    sought: Sought
    hash: bytes | None
    path: str | None


def path_of(example: Example) -> str | None:
    if isinstance(example, Photo):
        return example.path if example.key is None else None
    return os.path.expanduser(example) if isinstance(example, str | os.PathLike) else None


@contextlib.contextmanager
def opened(snapshot: Snapshot, example: Example) -> Iterator[Asked]:
    path = path_of(example)
    if not (isinstance(example, str | os.PathLike | bytes | bytearray | memoryview) or is_stream(example)):
        sought = Sought(
            picture_of(snapshot, example, None, LONGEST), lambda side: picture_of(snapshot, example, None, side)
        )
        yield Asked(sought, example.hash if isinstance(example, Photo) else None, path)
        return
    with contextlib.ExitStack() as stack:
        name = path or "the given bytes"
        try:
            if path is not None:
                file = stack.enter_context(open_original(os.fsencode(path)))
            elif isinstance(example, bytes | bytearray | memoryview):
                file = io.BytesIO(example)
            else:
                file, name = seekable(cast(IO[bytes], example))
            sought = Sought(decode(file, name, None, LONGEST), lambda side: decode(file, name, None, side))
            digest = content_hash(file)
        except OSError as error:
            raise UnreachableImageError(name, cause_of(error)) from error
        yield Asked(sought, digest, path)


def with_folders_listed(queries: Iterable[Example]) -> Iterator[Example]:
    for query in queries:
        if isinstance(query, Photo) or (path := path_of(query)) is None or not os.path.isdir(path):
            yield query
            continue
        root = folder_location(path)
        listing = FolderListing(root, Territory([root]))
        yield from (
            os.path.join(path, os.fsdecode(name)) for name, _, _ in sorted(listing) if _may_be_picture(root + name)
        )
        for name, reason in listing.unreadable.items():
            raise InvalidInputError(
                f"Cannot list {os.path.join(path, os.fsdecode(name))}: {reason}. Check its permissions."
            )


def _may_be_picture(location: bytes) -> bool:
    """One that cannot be read still gets its row, or it would pass for one that was checked."""
    if suffix(location) in _NAMED_AS_PICTURES:
        return True
    with contextlib.suppress(OSError), open_regular_file(location) as file:
        return format_of(file) is not None
    return False
