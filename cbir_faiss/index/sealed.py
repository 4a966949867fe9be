"""A FAISS index's file: FAISS's own bytes, any arrays (`.npz`), settings (JSON), then sizes and a checksum.

A damaged FAISS file often loads without an error, so nothing reaches FAISS before the checksum agrees.
"""

import io
import json
import os
import struct
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import xxhash

from cbir_faiss import durable

_SIZES = struct.Struct("<QQ")
_DIGEST = 16
_CHUNK = 2**18
_LAYOUT = 3
_READABLE_LAYOUTS = (1, _LAYOUT)


class Contents(NamedTuple):
    faiss_index: Any
    settings: dict[str, Any]
    arrays: Mapping[str, np.ndarray]


def write(path: Path, stamp: str, contents: Contents) -> None:
    """Replace `path` atomically. `stamp` names the rows that the index was made from."""
    import faiss

    arrays = io.BytesIO()
    np.savez(arrays, **contents.arrays)  # type: ignore[arg-type]
    header = json.dumps({"layout": _LAYOUT, "stamp": stamp, "settings": contents.settings})
    digest = xxhash.xxh3_128()
    with durable.replacing(path) as file:

        def put(part: bytes) -> int:
            digest.update(part)
            return file.write(part)

        faiss.write_index(contents.faiss_index, faiss.PyCallbackIOWriter(put))
        put(arrays.getvalue() + header.encode() + _SIZES.pack(arrays.tell(), len(header)))
        file.write(digest.digest())


def read_settings(path: Path, stamp: str) -> dict[str, Any] | None:
    """None if the file is missing, damaged, or made from other rows."""
    try:
        with path.open("rb") as file:
            return (header := _header(file, stamp)) and header["settings"]
    except FileNotFoundError:
        return None


def is_damaged(path: Path, stamp: str) -> bool:
    """A missing file is not: there is none yet, or a writer has just compacted it away."""
    return read_settings(path, stamp) is None and path.exists()


def read(path: Path, stamp: str) -> Contents | None:
    """None where `read_settings` gives None, or where this version of FAISS cannot read the file."""
    try:
        with path.open("rb") as file:
            if (header := _header(file, stamp)) is None:
                return None
            import faiss

            file.seek(header["arrays_at"])
            arrays = dict(np.load(io.BytesIO(file.read(header["arrays_size"]))))
            arrays.pop("allow_pickle", None)  # NumPy 2.0 stored this keyword of `savez` as an array
            file.seek(0)  # through the open file: FAISS cannot open every path, and the path may be replaced
            index = faiss.read_index(faiss.BufferedIOReader(source := faiss.PyCallbackIOReader(file.read)))
            del source
    except FileNotFoundError, RuntimeError:
        return None
    return Contents(index, header["settings"], arrays)


def _header(file: IO[bytes], stamp: str) -> dict[str, Any] | None:
    size = file.seek(0, os.SEEK_END) - _DIGEST
    if size < _SIZES.size:
        return None
    file.seek(0)
    digest = xxhash.xxh3_128()
    for start in range(0, size, _CHUNK):
        digest.update(file.read(min(_CHUNK, size - start)))
    if file.read() != digest.digest():
        return None
    file.seek(size - _SIZES.size)
    arrays_size, header_size = _SIZES.unpack(file.read(_SIZES.size))
    header_at = file.seek(size - _SIZES.size - header_size)
    header = json.loads(file.read(header_size)) | {"arrays_at": header_at - arrays_size, "arrays_size": arrays_size}
    return header if header["layout"] in _READABLE_LAYOUTS and header["stamp"] == stamp else None
