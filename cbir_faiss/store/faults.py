"""Tells a missing index from a lost catalog, and a full disk from damage, so that each gets the remedy that works."""

import contextlib
import os
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from cbir_faiss.errors import CbirError, IndexNotFoundError, StorageError, cause_of
from cbir_faiss.sources.listing import INDEX_MARK
from cbir_faiss.store import database
from cbir_faiss.store.catalog import Catalog
from cbir_faiss.store.home import CATALOG, THUMBNAILS, VECTOR_FILE, list_indexes
from cbir_faiss.store.migrations import CATALOG_SCRIPTS

REINDEX = "Restore the index from a backup, or run `cbir drop` and index the folders again."
REPAIR = "Run `cbir repair`."
_DISK_FAULTS = ("PERM", "BUSY", "LOCKED", "READONLY", "IOERR", "FULL", "CANTOPEN", "PROTOCOL")


def is_index(directory: Path) -> bool:
    """Whether this package wrote the directory. Its other files tell, where the catalog is lost."""
    return any(database.is_ours(directory / name) for name in (CATALOG, THUMBNAILS)) or (
        (directory / INDEX_MARK).exists() and any(VECTOR_FILE.fullmatch(path.name) for path in directory.iterdir())
    )


def require_index(directory: Path, *, lost_ok: bool = False) -> None:
    with storage_errors(directory):
        if database.is_ours(directory / CATALOG):
            return
        if (directory / CATALOG).exists() and not os.access(directory / CATALOG, os.R_OK):
            raise StorageError(f"Cannot read {directory / CATALOG}. Check its permissions.")
        if is_index(directory):
            if lost_ok:
                return
            raise StorageError(f"The catalog of the index at {directory} is missing or damaged. {REINDEX}")
        if (directory / CATALOG).exists():
            raise StorageError(f"{directory / CATALOG} is not a cbir-faiss catalog. Choose another index.")
        others = f", or choose one of: {', '.join(names)}" if (names := list_indexes()) else ""
        raise IndexNotFoundError(f"There is no index at {directory}. Create one with `cbir index FOLDER`{others}.")


def is_disk_fault(error: Exception) -> bool:
    name = getattr(error, "sqlite_errorname", "").removeprefix("SQLITE_")
    return isinstance(error, OSError) or name.startswith(_DISK_FAULTS)


@contextlib.contextmanager
def storage_errors(directory: Path) -> Iterator[None]:
    """Damaged values can fail anywhere and in any way, so an unforeseen error has the catalog checked."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        if isinstance(error, CbirError):
            raise
        if is_disk_fault(error):
            remedy = "Check its free space and permissions, then run the command again."
        elif damage := _catalog_damage(directory):
            raise StorageError(f"The catalog of the index at {directory} is damaged ({damage}). {REINDEX}") from error
        elif isinstance(error, sqlite3.DatabaseError) and not isinstance(error, sqlite3.ProgrammingError):
            remedy = REPAIR
        else:
            raise
        raise StorageError(f"Cannot use the index at {directory}: {cause_of(error)}. {remedy}") from error


def _catalog_damage(directory: Path) -> str | None:
    try:
        pool = database.Pool(directory / CATALOG, CATALOG_SCRIPTS)
        with contextlib.closing(pool), pool.transaction() as connection:
            return Catalog(connection).damage()
    except (sqlite3.DatabaseError, UnicodeError) as error:
        return None if is_disk_fault(error) else str(error)
