"""A shortlist's file: FAISS's own bytes, any arrays (`.npz`), settings (JSON), then sizes and a checksum.

A damaged FAISS file often loads without an error, so nothing reaches FAISS before the checksum agrees.
"""

import dataclasses
import io
import json
import os
import struct
from pathlib import Path
from typing import IO, Any

import numpy as np
import xxhash

from cbir_faiss import durable
from cbir_faiss.index.shortlist import Effort, Settings, Shortlist
from cbir_faiss.metrics import Metric

_SIZES = struct.Struct("<QQ")
_DIGEST = 16
_CHUNK = 2**18
_LAYOUT = 2
_READABLE_LAYOUTS = (1, _LAYOUT)


def write(path: Path, stamp: str, shortlist: Shortlist) -> None:
    """Replace `path` atomically. `stamp` names the rows that the shortlist was made from."""
    import faiss

    arrays = io.BytesIO()
    np.savez(arrays, **shortlist.arrays())  # type: ignore[arg-type]
    header = json.dumps({"layout": _LAYOUT, "stamp": stamp, "settings": dataclasses.asdict(shortlist.settings)})
    sizes, digest = _SIZES.pack(arrays.tell(), len(header)), xxhash.xxh3_128()
    with durable.replacing(path) as file:
        for part in (faiss.serialize_index(shortlist.index).data, arrays.getvalue(), header.encode(), sizes):
            file.write(part)
            digest.update(part)
        file.write(digest.digest())


def is_whole(path: Path, stamp: str) -> bool:
    with path.open("rb") as file:
        return _header(file, stamp) is not None


def read_settings(path: Path, stamp: str, metric: Metric) -> Settings | None:
    """None if the file is missing, damaged, or made from other rows or another embedding."""
    try:
        with path.open("rb") as file:
            return _settings(_header(file, stamp), metric)
    except FileNotFoundError:
        return None


def read(path: Path, stamp: str, metric: Metric) -> Shortlist | None:
    """None where `read_settings` gives None, or where this version of FAISS cannot read the file."""
    if not path.exists():
        return None
    import faiss

    from cbir_faiss.index.coded_shortlist import CodedShortlist
    from cbir_faiss.index.factory_shortlist import FactoryShortlist

    try:
        with path.open("rb") as file:
            header = _header(file, stamp)
            settings = _settings(header, metric)
            if header is None or settings is None:
                return None
            file.seek(header["arrays_at"])
            arrays = dict(np.load(io.BytesIO(file.read(header["arrays_size"]))))
            arrays.pop("allow_pickle", None)  # NumPy 2.0 stored this keyword of `savez` as an array
            file.seek(0)  # through the open file: FAISS cannot open every path, and the path may be replaced
            index = faiss.read_index(faiss.BufferedIOReader(source := faiss.PyCallbackIOReader(file.read)))
            del source
    except (FileNotFoundError, RuntimeError):
        return None
    # Layout 1 kept no residuals, so any row that came after training may be a stray.
    strays = arrays.pop("strays") if "strays" in arrays else np.arange(settings.trained_at, settings.covered)
    shortlist = (
        CodedShortlist(metric, index, settings, **arrays) if arrays else FactoryShortlist(metric, index, settings)
    )
    shortlist.strays = strays
    return shortlist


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


def _settings(header: dict[str, Any] | None, metric: Metric) -> Settings | None:
    if header is None:
        return None
    settings = Settings(**header["settings"])
    settings.efforts = {int(k): Effort(*effort) for k, effort in settings.efforts.items()}
    settings.recall = {int(k): recall for k, recall in settings.recall.items()}
    return (
        settings if (settings.metric, settings.embedding_version) == (metric.name, metric.embedding_version) else None
    )
