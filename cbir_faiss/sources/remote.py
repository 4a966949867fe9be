"""Roots in object storage, through fsspec. Credentials come from the environment and never pass through here."""

import errno
import io
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import IO, Any, TypeVar
from urllib.parse import urlsplit

from cbir_faiss.errors import InvalidInputError, MissingExtraError, cause_of
from cbir_faiss.images.formats import is_picture
from cbir_faiss.sources.listing import Entry, Listing
from cbir_faiss.sources.territory import is_passed_over

Result = TypeVar("Result")

_PAUSES = (0.2, 1.0)
_FIRST_BYTES = 2**16
_IN_MEMORY = 32 * 2**20
_S3 = ("s3", "s3a")
# botocore's defaults would spend minutes on each object of a storage that is down.
_S3_OPTIONS = {"config_kwargs": {"retries": {"mode": "standard", "total_max_attempts": 2}}}


def _open_filesystem(location: bytes) -> tuple[Any, str]:
    url = os.fsdecode(location)
    scheme = url.partition(":")[0]
    try:
        import fsspec

        return fsspec.core.url_to_fs(url, use_listings_cache=False, **_S3_OPTIONS if scheme in _S3 else {})
    except ImportError as error:
        if scheme in _S3 or error.name == "fsspec":
            raise MissingExtraError("Reading object storage", "cluster") from error
        raise InvalidInputError(f"Cannot read {scheme}:// URLs. {error}") from error
    except ValueError as error:
        raise InvalidInputError(
            f"Cannot read {scheme}:// URLs. Give a folder, or a URL such as s3://bucket/prefix."
        ) from error


def _patiently(request: Callable[[], Result]) -> Result:
    """Retry passing errors. Any that remains is an I/O error, whose text cannot hold a signed URL or a key."""
    for pause in (*_PAUSES, None):
        try:
            return request()
        except Exception as error:  # each storage client has its own types
            if pause is None or isinstance(error, FileNotFoundError):
                raise OSError(errno.EIO, f"the storage answered with {type(error).__name__}") from None
            time.sleep(pause)
    raise AssertionError("the last attempt returns or raises")


def require_prefix(location: bytes) -> None:
    parts = urlsplit(os.fsdecode(location))
    if parts.password or parts.query:
        raise InvalidInputError(
            f"That {parts.scheme}:// URL holds credentials, which an index would keep. Put them in the environment."
        )
    filesystem, path = _open_filesystem(location)
    try:
        is_folder = _patiently(lambda: filesystem.info(path.rstrip("/"))["type"] == "directory")
    except OSError as error:
        raise InvalidInputError(
            f"Cannot list {os.fsdecode(location)}: {error.strerror}. Check the URL and the credentials."
        ) from None
    if not is_folder:
        raise InvalidInputError(f"{os.fsdecode(location)} is one object. Name the prefix that holds it.")


def download(location: bytes) -> IO[bytes]:
    """A local copy, so that a dropped connection never looks like a damaged photo. Of other files, the start."""
    filesystem, path = _open_filesystem(location)

    def fetch() -> IO[bytes]:
        with filesystem.open(path, "rb", block_size=2**20) as source:
            start = source.read(_FIRST_BYTES)
            if not is_picture(start):
                return io.BytesIO(start)
            copy = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
            copy.write(start)
            shutil.copyfileobj(source, copy, _IN_MEMORY)
            if copy.tell() != getattr(source, "size", copy.tell()):
                raise EOFError
            copy.seek(0)
            return copy

    return _patiently(fetch)


class ObjectListing(Listing):
    def __iter__(self) -> Iterator[Entry]:
        try:
            filesystem, top = _open_filesystem(self.root)
            prefix = top.rstrip("/") + "/"
            is_s3 = os.fsdecode(self.root).partition(":")[0] in _S3
            for name, size, stamp in (_s3_objects if is_s3 else _other_objects)(filesystem, prefix):
                *folders, last = parts = os.fsencode(name).split(b"/")
                within = (self.root + b"/".join(parts[: depth + 1]) for depth in range(len(parts)))
                left_out = not self.territory.left_out.isdisjoint(within)
                if last and not (left_out or last.startswith(b"._") or any(map(is_passed_over, folders))):
                    yield os.fsencode(name), size, stamp
        except (OSError, MissingExtraError) as error:  # a listing that broke off says nothing about what is gone
            self.unreadable[b""] = cause_of(error)


def _s3_objects(filesystem: Any, prefix: str) -> Iterator[tuple[str, int, str]]:
    """A page at a time: fsspec's own listings hold a whole prefix in memory."""
    bucket, _, key_prefix = prefix.partition("/")
    request = {"Bucket": bucket, "Prefix": key_prefix, **filesystem.req_kw}
    while True:
        page = _patiently(lambda: filesystem.call_s3("list_objects_v2", **request))
        for entry in page.get("Contents", ()):
            yield entry["Key"][len(key_prefix) :], entry["Size"], entry["ETag"]
        if not page["IsTruncated"]:
            return
        request["ContinuationToken"] = page["NextContinuationToken"]


def _other_objects(filesystem: Any, prefix: str) -> Iterator[tuple[str, int, str]]:
    walk = _patiently(lambda: list(filesystem.walk(prefix, detail=True, on_error="raise")))
    for _, _, files in walk:
        for entry in files.values():
            stamps = (entry.get(key) for key in ("ETag", "etag", "mtime", "updated", "last_modified", "created"))
            yield entry["name"][len(prefix) :], entry["size"], str(next(filter(None, stamps), ""))
