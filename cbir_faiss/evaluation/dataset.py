"""A labelled folder, described."""

import dataclasses
import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cbir_faiss.describing.jobs import Unread, describing
from cbir_faiss.describing.pipeline import Pipeline
from cbir_faiss.errors import CbirError, InvalidInputError
from cbir_faiss.evaluation import truth
from cbir_faiss.evaluation.labels import OUTSIDE, Table, read_table
from cbir_faiss.images.formats import PICTURE_SUFFIXES
from cbir_faiss.methods import Method
from cbir_faiss.sources.files import require_folder
from cbir_faiss.sources.listing import FolderListing
from cbir_faiss.sources.locations import folder_location, suffix
from cbir_faiss.sources.territory import Territory


class _File(NamedTuple):
    location: bytes
    size: int
    name: str


@dataclasses.dataclass
class Dataset:
    names: list[str]
    """The readable pictures' relative paths, sorted, so that ties by number are ties by path."""
    count: int
    """So many of them are the collection. The rest are queries from outside it."""
    descriptors: dict[str, np.ndarray]
    queries: list[truth.Question]


def _listed(folder: Path, prefix: str, other: Path | None) -> list[_File]:
    """Without the `other` folder, if that lies inside."""
    require_folder(folder)
    root = folder_location(folder)
    listing = FolderListing(root, Territory([root], [folder_location(other)[:-1]] if other else []))
    entries = sorted(listing)
    if listing.unreadable:
        path, reason = min(listing.unreadable.items())
        raise InvalidInputError(f"Cannot list {folder / os.fsdecode(path)}: {reason}. Check its permissions.")
    return [
        _File(root + path, size, prefix + os.fsdecode(path))
        for path, size, _ in entries
        if suffix(path) in PICTURE_SUFFIXES
    ]


def load(
    folder: Path, outside: Path | None, table_path: Path | None, methods: Mapping[str, Method], pipeline: Pipeline
) -> Dataset:
    files = _listed(folder, "", outside) + (_listed(outside, OUTSIDE, folder) if outside else [])
    table = _table(folder, outside, table_path, [file.name for file in files])
    names, descriptors = _described(files, methods, pipeline) if methods else ([file.name for file in files], {})
    numbers, count = {name: n for n, name in enumerate(names)}, sum(not name.startswith(OUTSIDE) for name in names)
    queries = truth.from_labels([(numbers[name], label) for name, label in table.labels if name in numbers], count)
    pairs, junk = (
        [(numbers[a], numbers[b]) for a, b in listed if a in numbers and b in numbers] for listed in table[1:]
    )
    queries = [one for one in queries + truth.from_pairs(pairs, junk) if not outside or one.image >= count]
    if not queries:
        raise InvalidInputError(
            f"No picture in {outside or folder} has a relevant other. Lay it out as <class>/<file> with two or more "
            "files in a class, or give a CSV with --labels."
        )
    return Dataset(names, count, descriptors, queries)


def _described(
    files: list[_File], methods: Mapping[str, Method], pipeline: Pipeline
) -> tuple[list[str], dict[str, np.ndarray]]:
    names: list[str] = []
    descriptors = {name: np.empty((len(files), method.dim), np.float32) for name, method in methods.items()}
    job = describing(methods, thumbnail=False)
    for batch_files, batch in pipeline.run("Describing", job, files, len(files)):
        for name, message in batch.method_errors.items():
            raise CbirError(f"'{name}' failed: {message}")
        for name, rows in batch.descriptors.items():
            descriptors[name][len(names) : len(names) + len(rows)] = rows
        for file, outcome in zip(batch_files, batch.outcomes, strict=True):
            if isinstance(outcome, Unread):
                logging.getLogger(__name__).warning("Left out %s: %s", file.name, outcome.reason)
            else:
                names.append(file.name)
    return names, {name: rows[: len(names)] for name, rows in descriptors.items()}


def _table(folder: Path, outside: Path | None, given: Path | None, names: list[str]) -> Table:
    """The given table; else the class folders; else the one table that a flat folder holds."""
    by_folder = [(name, path.split("/")[0]) for name in names if "/" in (path := name.removeprefix(OUTSIDE))]
    if given is None and len({label for _, label in by_folder}) < 2:
        found = [path for path in folder.iterdir() if path.suffix.lower() in (".csv", ".tsv") and path.name[0] != "."]
        if len(found) > 1:
            raise InvalidInputError(f"{folder} holds several tables. Name one with --labels.")
        given = found[0] if found else None
    return read_table(given, folder, names, outside) if given else Table(by_folder, [])
