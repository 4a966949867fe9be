"""Writes an index as plain files that need nothing from this package."""

import itertools
import json
import os
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from cbir_faiss.errors import InvalidInputError
from cbir_faiss.store.reader import Snapshot
from cbir_faiss.text import write_csv

_ROWS = 8192


def export(snapshot: Snapshot, directory: Path, names: Sequence[str]) -> dict[str, Any]:
    """Returns the manifest."""
    indexes = {name: snapshot.vectors(name, exact=True) for name in names}
    require_unused(directory)
    manifest: dict[str, Any] = {"cbir_faiss": metadata.version("cbir-faiss"), "images": "images.csv", "methods": {}}
    for name, index in indexes.items():
        stored, ids = snapshot.methods[name], index.ids()
        np.save(directory / f"{name}.ids.npy", ids)
        matrix = np.lib.format.open_memmap(directory / f"{name}.npy", "w+", np.float32, (len(ids), stored.dim))
        for start in range(0, len(ids), _ROWS):
            matrix[start : start + _ROWS] = index.descriptors(ids[start : start + _ROWS])
        manifest["methods"][name] = {
            "index": f"{name}.faiss",
            "descriptors": f"{name}.npy",
            "ids": f"{name}.ids.npy",
            "parameters": json.loads(stored.parameters),
            "revision": stored.revision,
            **index.export(directory / f"{name}.faiss"),
        }
    with (directory / "images.csv").open("wb") as file:
        rows = ((photo.id, photo.path, photo.width, photo.height) for photo in snapshot.catalog.photos_by_id())
        write_csv(file, itertools.chain([("id", "path", "width", "height")], rows), for_excel=False)
    (directory / "manifest.json").write_text(json.dumps(manifest, indent=2))
    return manifest


def require_unused(directory: Path) -> None:
    try:
        directory.mkdir(parents=True, exist_ok=True)
        taken = os.listdir(directory)
    except OSError as error:
        raise InvalidInputError(f"Cannot write to {directory}: {error.strerror}. Choose another folder.") from error
    if taken:
        raise InvalidInputError(f"{directory} is not empty, and nothing is overwritten. Choose a new folder.")
