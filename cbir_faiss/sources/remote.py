"""Roots in S3 storage, through s3fs. Credentials come from the environment and never pass through here."""

import errno
import io
import os
import re
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import IO, Any
from urllib.parse import urlsplit

from cbir_faiss.errors import CbirError, InvalidInputError, MissingExtraError, cause_of
from cbir_faiss.images.formats import is_picture
from cbir_faiss.sources.housekeeping import is_passed_over
from cbir_faiss.sources.listing import Entry, Listing

_PAUSES = (0.2, 1.0)
_FIRST_BYTES = 2**16
_IN_MEMORY = 32 * 2**20
_LASTING = {"InvalidObjectState": "it is archived, and must be restored first"} | dict.fromkeys(
    ("AccessDenied", "403"), "the storage denies access to it"
)
_SCHEMES = ("s3", "s3a")
# We retry ourselves. The clients' own retries would multiply ours, to minutes for each object in an outage.
_OPTIONS = {"config_kwargs": {"retries": {"mode": "standard", "total_max_attempts": 1}}, "use_listings_cache": False}


def _open_filesystem(location: bytes) -> tuple[Any, str]:
    """Not through fsspec's parser, which takes `::` in a key for a chain of file systems."""
    scheme, _, path = os.fsdecode(location).partition("://")
    if scheme not in _SCHEMES:
        raise InvalidInputError(
            f"{scheme}:// URLs are not read. Give an s3:// URL, with AWS_ENDPOINT_URL for other providers, "
            "or mount it as a folder."
        )
    try:
        import s3fs
    except ImportError as error:
        raise MissingExtraError("Reading object storage", "cluster") from error
    filesystem = s3fs.S3FileSystem(**_OPTIONS)
    filesystem.retries = 1
    return filesystem, path


def _patiently[Result](request: Callable[[], Result]) -> Result:
    """Retry passing errors. Any that remains is an I/O error, whose text cannot hold a signed URL or a key."""
    for pause in (*_PAUSES, None):
        try:
            return request()
        except PermissionError as error:
            code = getattr(error.__cause__, "response", {}).get("Error", {}).get("Code")
            if code in _LASTING:
                raise PermissionError(errno.EACCES, _LASTING[code]) from None
            raise OSError(errno.EIO, "the storage did not accept the credentials") from None
        except Exception as error:  # each storage client has its own types
            if pause is None or isinstance(error, FileNotFoundError):
                raise OSError(errno.EIO, f"the storage answered with {type(error).__name__}") from None
            time.sleep(pause)
    raise AssertionError("the last attempt returns or raises")


def require_prefix(location: bytes) -> None:
    parts = urlsplit(os.fsdecode(location))
    if parts.password or parts.query or re.search(r"://[^/]*:[^/]*@", os.fsdecode(location)):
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
            for name, size, stamp in _objects(filesystem, prefix):
                *folders, last = parts = os.fsencode(name).split(b"/")
                within = (self.root + b"/".join(parts[: depth + 1]) for depth in range(len(parts)))
                left_out = not self.territory.left_out.isdisjoint(within)
                if last and not (left_out or last.startswith(b"._") or is_passed_over(self.root, folders)):
                    yield os.fsencode(name), size, stamp
        except (OSError, CbirError) as error:  # a listing that broke off says nothing about what is gone
            self.unreadable[b""] = cause_of(error)


def _objects(filesystem: Any, prefix: str) -> Iterator[tuple[str, int, str]]:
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
