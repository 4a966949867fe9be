"""A saved MetricIndex: a directory whose manifest names one generation of files."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from cbir_faiss import durable
from cbir_faiss.errors import IndexNotFoundError, StorageError
from cbir_faiss.index import cache
from cbir_faiss.index.rows import Rows
from cbir_faiss.index.shortlist import Shortlist

FORMAT_VERSION = 1
MANIFEST = "metric-index.json"
_ARRAYS = ("descriptors", "ids", "removed")
_OWN_FILE = durable.generation_files("descriptors|ids|removed|shortlist", "npy|faiss")


def save(directory: Path, rows: Rows, shortlist: Shortlist | None, fields: dict[str, Any]) -> None:
    """The manifest is replaced last, so an interrupted save leaves the earlier one whole."""
    generation = durable.new_generation()
    manifest = {"format": FORMAT_VERSION, "generation": generation, "next_id": rows.next_id, **fields}
    try:
        directory.mkdir(parents=True, exist_ok=True)
        for name, array in zip(_ARRAYS, (rows.matrix, rows.ids, np.flatnonzero(~rows.live)), strict=True):
            with (directory / f"{name}.{generation}.npy").open("wb") as file:
                np.save(file, array)
                durable.flush(file)
        if shortlist:
            cache.write(shortlist_file(directory, generation), generation, shortlist)
        with durable.replacing(directory / MANIFEST) as text:
            text.write(json.dumps(manifest, indent=2).encode())
        durable.sync_directory(directory)
    except OSError as error:
        raise StorageError(f"Cannot save to {directory}: {error}. Check its free space and permissions.") from error
    durable.delete_other_generations(directory, _OWN_FILE, [generation])


def load(directory: Path) -> tuple[dict[str, Any], Rows]:
    if not (directory / MANIFEST).exists():
        raise IndexNotFoundError(f"There is no saved MetricIndex at {directory}. Give the path that `save` was given.")
    try:
        manifest = json.loads((directory / MANIFEST).read_text())
        durable.require_known_format(directory, manifest["format"], FORMAT_VERSION)
        rows = Rows(*(np.load(directory / f"{name}.{manifest['generation']}.npy", mmap_mode="r") for name in _ARRAYS))
    except (OSError, ValueError, KeyError, EOFError) as error:
        raise StorageError(f"The index at {directory} is damaged ({error}). Restore it, or build it again.") from error
    rows.next_id = manifest["next_id"]
    return manifest, rows


def shortlist_file(directory: Path, generation: str) -> Path:
    return directory / f"shortlist.{generation}.faiss"
