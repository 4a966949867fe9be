"""Mends what can be mended without a photo, and discards the rest of the damage, which a refresh then fills in."""

import contextlib
import sqlite3
import zlib
from pathlib import Path

import numpy as np

from cbir_faiss import durable
from cbir_faiss.errors import StorageError
from cbir_faiss.index.row_files import ID
from cbir_faiss.store import database
from cbir_faiss.store.faults import REINDEX, is_disk_fault
from cbir_faiss.store.home import SALVAGED, THUMBNAILS
from cbir_faiss.store.migrations import THUMBNAIL_SCRIPTS
from cbir_faiss.store.stored_method import StoredMethod
from cbir_faiss.store.thumbnails import Thumbnails
from cbir_faiss.store.writer import Writer, open_writer


def damaged_thumbnails(directory: Path) -> list[bytes] | None:
    """Their hashes, or None if their file as a whole is damaged."""
    if not (directory / THUMBNAILS).exists():
        return []
    try:
        pool = database.Pool(directory / THUMBNAILS, THUMBNAIL_SCRIPTS)
        with contextlib.closing(pool), pool.transaction() as connection:
            return Thumbnails(connection).damaged()
    except (sqlite3.DatabaseError, UnicodeError, StorageError) as error:
        if is_disk_fault(error):
            raise
        return None


def salvage(directory: Path) -> None:
    damaged: list[bytes] = []

    def set_thumbnails_aside() -> None:
        if (found := damaged_thumbnails(directory)) is None:
            (directory / THUMBNAILS).replace(directory / SALVAGED)
        damaged.extend(found or ())

    with open_writer(directory, set_thumbnails_aside) as writer:
        if damage := writer.catalog.damage():
            raise StorageError(f"The catalog is damaged ({damage}). {REINDEX}")
        writer.thumbnails.delete(damaged)
        if (directory / SALVAGED).exists():
            _copy_sound_thumbnails(directory / SALVAGED, writer)
        for stored in list(writer.methods.values()):
            if not (stored.is_intact(directory) or _borrow_ids(writer, stored)) or not _fits_catalog(writer, stored):
                writer.put_method(stored.emptied())


def _copy_sound_thumbnails(path: Path, writer: Writer) -> None:
    with contextlib.closing(sqlite3.connect(f"{database.uri_of(path)}?mode=ro&immutable=1", uri=True)) as connection:
        old = Thumbnails(connection)
        for _, content in writer.catalog.contents():
            with contextlib.suppress(sqlite3.DatabaseError, UnicodeError):
                if jpeg := old.get(content):
                    writer.thumbnails.put(content, jpeg)
    writer.commit()
    path.unlink()


def _borrow_ids(writer: Writer, stored: StoredMethod) -> bool:
    """Methods that were built together have the same ids, so one's file can replace another's."""
    directory = writer.directory
    for other in writer.methods.values():
        with contextlib.suppress(FileNotFoundError), other.file(directory, "ids").open("rb") as source:
            ids = source.read(stored.row_count * ID.itemsize)
            if zlib.crc32(ids) == stored.ids_checksum:
                with durable.replacing(stored.file(directory, "ids")) as file:
                    file.write(ids)
                return stored.is_intact(directory)
    return False


def _fits_catalog(writer: Writer, stored: StoredMethod) -> bool:
    return stored.fits(writer.rows(stored.name), np.append(writer.catalog.ids(), writer.catalog.held_ids()))
