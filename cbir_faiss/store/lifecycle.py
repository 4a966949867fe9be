"""Creating and deleting an index, without touching a file that it did not write."""

import contextlib
import dataclasses
import sqlite3
from collections.abc import Sequence
from pathlib import Path

from cbir_faiss.durable import UNFINISHED
from cbir_faiss.errors import IndexNotFoundError, InvalidInputError, StorageError
from cbir_faiss.methods import Method
from cbir_faiss.methods.describing import by_name
from cbir_faiss.store import database
from cbir_faiss.store.home import CATALOG, LOCK, THUMBNAILS, VECTOR_FILE, list_indexes
from cbir_faiss.store.migrations import CATALOG_SCRIPTS
from cbir_faiss.store.stored_method import StoredMethod
from cbir_faiss.store.writer import locked

# What a file system or a killed `create` leaves in an otherwise empty directory.
_HARMLESS = {LOCK, CATALOG + UNFINISHED, ".DS_Store", "lost+found"}


def require_index(directory: Path) -> None:
    with database.storage_errors(directory):
        if not (directory / CATALOG).exists():
            others = f", or choose one of: {', '.join(names)}" if (names := list_indexes()) else ""
            raise IndexNotFoundError(f"There is no index at {directory}. Create one with `cbir index FOLDER`{others}.")
        if not database.is_ours(directory / CATALOG):
            raise StorageError(
                f"{directory / CATALOG} is unreadable, damaged or not a cbir-faiss catalog. "
                "Check its permissions, restore it, or choose another index."
            )


def create(directory: Path, methods: Sequence[Method]) -> None:
    if not methods:
        raise InvalidInputError("An index needs at least one method. Name one, or leave `methods` out.")
    rows = [("methods", dataclasses.asdict(StoredMethod.empty(method))) for method in by_name(methods).values()]
    with database.storage_errors(directory):
        directory.mkdir(parents=True, exist_ok=True)
        _require_empty(directory)
    with locked(directory):
        _require_empty(directory)
        database.create(directory / CATALOG, CATALOG_SCRIPTS, rows)


def _require_empty(directory: Path) -> None:
    names = {path.name for path in directory.iterdir()} - _HARMLESS
    if CATALOG in names and database.is_ours(directory / CATALOG):
        raise InvalidInputError(f"There is already an index at {directory}. Open it, or drop it first.")
    if names:
        raise InvalidInputError(
            f"{directory} holds other files, such as {min(names)}. Give the index a new or empty directory."
        )


def drop(directory: Path) -> list[str]:
    """Delete the index's own files. Returns the names of any others, which keep the directory alive."""
    require_index(directory)
    with locked(directory):
        # A damaged index can be dropped, a newer one not.
        pool = database.Pool(directory / CATALOG, CATALOG_SCRIPTS)
        with contextlib.suppress(sqlite3.DatabaseError), contextlib.closing(pool), pool.transaction():
            pass
        own = [path for path in directory.iterdir() if VECTOR_FILE.fullmatch(path.name)]
        # The catalog goes last, so that an interrupted drop can be repeated.
        for path in [*own, *database.files_of(directory / THUMBNAILS), *database.files_of(directory / CATALOG)]:
            path.unlink(missing_ok=True)
    with database.storage_errors(directory):
        (directory / LOCK).unlink(missing_ok=True)
        others = sorted(path.name for path in directory.iterdir())
    with contextlib.suppress(OSError):  # not empty, a link, or a mount point
        directory.rmdir()
    return others
