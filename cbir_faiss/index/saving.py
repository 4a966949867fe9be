"""A saved MetricIndex: a directory whose manifest names one generation of files."""

import contextlib
import dataclasses
import json
from pathlib import Path
from typing import Any

import numpy as np

from cbir_faiss import durable
from cbir_faiss.errors import IndexNotFoundError, StorageError
from cbir_faiss.index import cache
from cbir_faiss.index.row_files import RowFiles, RowWriter
from cbir_faiss.index.rows import Rows
from cbir_faiss.index.shortlist import Shortlist

FORMAT_VERSION = 2
MANIFEST = "metric-index.json"
_OWN_FILE = durable.generation_files("descriptors|ids|removed|shortlist", "npy|f32|ids|faiss")


def save(directory: Path, rows: Rows, shortlist: Shortlist | None, fields: dict[str, Any]) -> None:
    """The manifest is replaced last, so an interrupted save leaves the earlier one whole."""
    try:
        directory.mkdir(parents=True, exist_ok=True)
        with contextlib.closing(RowWriter(directory)) as writer:
            files = writer.copy(RowFiles(name="descriptors", dim=rows.matrix.shape[1]), rows, np.arange(len(rows)))
            writer.flush()
        with durable.replacing(directory / f"removed.{files.generation}.npy") as file:
            np.save(file, np.flatnonzero(~rows.live))
        if shortlist:
            cache.write(shortlist_file(directory, files.generation), files.generation, shortlist)
        manifest = {"format": FORMAT_VERSION, "next_id": rows.next_id, **dataclasses.asdict(files), **fields}
        with durable.replacing(directory / MANIFEST) as text:
            text.write(json.dumps(manifest, indent=2).encode())
        durable.sync_directory(directory)
    except OSError as error:
        raise StorageError(f"Cannot save to {directory}: {error}. Check its free space and permissions.") from error
    durable.delete_other_generations(directory, _OWN_FILE, [files.generation])


def load(directory: Path) -> tuple[dict[str, Any], Rows]:
    if not (directory / MANIFEST).exists():
        raise IndexNotFoundError(f"There is no saved MetricIndex at {directory}. Give the path that `save` was given.")

    def array(name: str) -> np.ndarray:
        return np.load(directory / f"{name}.{manifest['generation']}.npy", mmap_mode="r")

    try:
        manifest = json.loads((directory / MANIFEST).read_text())
        durable.require_known_format(directory, manifest["format"], FORMAT_VERSION)
        if manifest["format"] == 1:
            descriptors, ids = array("descriptors"), array("ids")
        else:
            files = RowFiles(**{field.name: manifest[field.name] for field in dataclasses.fields(RowFiles)})
            descriptors, ids = files.mapped(directory)
        rows = Rows(descriptors, ids, array("removed"))
    except (OSError, ValueError, KeyError, EOFError) as error:
        raise StorageError(f"The index at {directory} is damaged ({error}). Restore it, or build it again.") from error
    rows.next_id = manifest["next_id"]
    return manifest, rows


def shortlist_file(directory: Path, generation: str) -> Path:
    return directory / f"shortlist.{generation}.faiss"
