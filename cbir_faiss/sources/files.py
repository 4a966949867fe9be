"""A folder or a file, wherever it is."""

import errno
import hashlib
import os
import re
from typing import IO

import numpy as np
import xxhash
from PIL import Image

from cbir_faiss.errors import InvalidInputError
from cbir_faiss.images.working import open_regular_file
from cbir_faiss.sources import remote
from cbir_faiss.sources.locations import PathLike, folder_location, is_url

_RECALLED = 0x1000 | 0x40000 | 0x400000
"""Windows: offline, or recalled on opening or on reading."""
_DATALESS = 0x40000000
"""macOS: `SF_DATALESS`."""


def require_source(path: PathLike) -> None:
    if not os.path.isfile(os.path.expanduser(path)):
        require_folder(path)


def require_folder(path: PathLike) -> None:
    location = folder_location(path)
    if is_url(location):
        remote.require_prefix(location)
    elif not os.path.isdir(location):
        problem = (
            "is a file. Name the folder that holds it"
            if os.path.exists(location[:-1])
            else "does not exist. Check its spelling"
        )
        if re.match(r"\w+::\w+(://|::)", os.fspath(path)):  # the rest may hold a password
            raise InvalidInputError("Chains of file systems are not read. Give a folder or an s3:// URL.")
        raise InvalidInputError(f"{os.fspath(path)} {problem}.")


def open_original(location: bytes) -> IO[bytes]:
    if is_url(location):
        return remote.download(location)
    if is_placeholder(os.stat(location)):
        raise PermissionError(errno.EACCES, "it is only in the cloud, and opening it would download it")
    return open_regular_file(location)


def is_placeholder(status: os.stat_result) -> bool:
    return bool(getattr(status, "st_file_attributes", 0) & _RECALLED or getattr(status, "st_flags", 0) & _DATALESS)


def content_hash(file: IO[bytes]) -> bytes:
    file.seek(0)
    return hashlib.file_digest(file, xxhash.xxh3_128).digest()  # type: ignore[call-overload]


def pixel_hash(picture: Image.Image | np.ndarray) -> bytes:
    """For a picture that is in no file."""
    layout = (
        picture.shape
        if isinstance(picture, np.ndarray)
        else (picture.mode, picture.size, picture.getpalette(), picture.info)
    )
    return xxhash.xxh3_128_digest(picture.tobytes(), xxhash.xxh3_64_intdigest(repr(layout).encode()))
