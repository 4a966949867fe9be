"""Creating and deleting an index, without touching a file that it did not write."""

import contextlib
import dataclasses
import sqlite3
import sys
from collections.abc import Sequence
from pathlib import Path

from cbir_faiss.durable import UNFINISHED
from cbir_faiss.errors import IndexBusyError, InvalidInputError
from cbir_faiss.methods import Method
from cbir_faiss.methods.describing import by_name
from cbir_faiss.sources.listing import INDEX_MARK
from cbir_faiss.store import database
from cbir_faiss.store.faults import require_index, storage_errors
from cbir_faiss.store.home import CATALOG, LOCK, SALVAGED, THUMBNAILS, VECTOR_FILE
from cbir_faiss.store.migrations import CATALOG_SCRIPTS
from cbir_faiss.store.stored_method import StoredMethod
from cbir_faiss.store.writer import locked

# What a file system or a killed `create` leaves in an otherwise empty directory.
_HARMLESS = {LOCK, INDEX_MARK, CATALOG + UNFINISHED, ".DS_Store", "lost+found"}


def create(directory: Path, methods: Sequence[Method]) -> None:
    if not methods:
        raise InvalidInputError("An index needs at least one method. Name one, or leave `methods` out.")
    rows = [("methods", dataclasses.asdict(StoredMethod.empty(method))) for method in by_name(methods).values()]
    with storage_errors(directory):
        directory.mkdir(parents=True, exist_ok=True)
        _require_empty(directory)
        with contextlib.suppress(PermissionError):  # another's directory, or a file system without modes
            directory.chmod(0o700)  # thumbnails show what the photos' own folders may hide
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


def _require_closed(paths: Sequence[Path]) -> None:
    """Windows deletes no open file. Nor does it rename one, which shows that before anything is lost."""
    for path in paths:
        try:
            with contextlib.suppress(FileNotFoundError):
                path.replace(path)
        except PermissionError:
            raise IndexBusyError(
                f"A program has the index at {path.parent} open, so nothing was deleted. "
                "Stop `cbir serve`, and try again."
            ) from None


def drop(directory: Path) -> list[str]:
    """Delete the index's own files. Returns the names of any others, which keep the directory alive."""
    require_index(directory, lost_ok=True)
    with locked(directory):
        # A damaged index can be dropped, a newer one not.
        pool = database.Pool(directory / CATALOG, CATALOG_SCRIPTS)
        with contextlib.suppress(sqlite3.DatabaseError, UnicodeError), contextlib.closing(pool), pool.transaction():
            pass
        own = [path for path in directory.iterdir() if VECTOR_FILE.fullmatch(path.name) or path.name == SALVAGED]
        # The catalog goes last, so that an interrupted drop can be repeated.
        own += [*database.files_of(directory / THUMBNAILS), *database.files_of(directory / CATALOG)]
        if sys.platform == "win32":
            _require_closed(own)
        for path in own:
            path.unlink(missing_ok=True)
    with storage_errors(directory):
        for name in (LOCK, INDEX_MARK):
            (directory / name).unlink(missing_ok=True)
        others = sorted(path.name for path in directory.iterdir())
    with contextlib.suppress(OSError):  # not empty, a link, or a mount point
        directory.rmdir()
    return others
