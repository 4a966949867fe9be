"""Checks that an index's parts are whole and agree with each other."""

import contextlib
import sqlite3
import zlib
from collections.abc import Iterator

import numpy as np

from cbir_faiss.errors import StorageError
from cbir_faiss.index import cache
from cbir_faiss.store import database, thumbnails
from cbir_faiss.store.home import THUMBNAILS
from cbir_faiss.store.reader import Snapshot

_REINDEX = "Restore it from a backup, or run `cbir drop` and index the folders again."


def problems(snapshot: Snapshot) -> Iterator[str]:
    """What is wrong, each with its remedy. Work that a run has not yet done is not a problem."""
    catalog = snapshot.catalog
    if (verdict := catalog.value("PRAGMA integrity_check(1)")) != "ok":
        yield f"The catalog is damaged ({verdict}). {_REINDEX}"
        return
    image_ids = catalog.integers("id", "files")
    strays = catalog.value("SELECT count(*) FROM files WHERE root NOT IN (SELECT id FROM roots)")
    if strays or len(image_ids) != catalog.image_count():
        yield f"The catalog's tables disagree. {_REINDEX}"
    for name in snapshot.methods:
        yield from _method_problems(snapshot, name, image_ids)
    yield from _thumbnail_problems(snapshot)


def _method_problems(snapshot: Snapshot, name: str, image_ids: np.ndarray) -> Iterator[str]:
    stored, redo = snapshot.methods[name], f"Run `cbir index --redo {name}`."
    try:
        descriptors, ids = snapshot.rows(name)
    except StorageError as error:
        yield str(error)
        return
    if zlib.crc32(descriptors.data) != stored.checksum:
        yield f"The '{name}' descriptors do not match their checksum. {redo}"
    live = np.delete(ids, stored.dead_rows(snapshot.catalog))
    if not len(live) == stored.images == len(np.intersect1d(live, image_ids)):
        yield f"The '{name}' rows do not match the catalog's images. {redo}"
    path = stored.file(snapshot.directory, "faiss")
    if path.exists() and not cache.is_whole(path, stored.generation):
        yield f"The FAISS index of '{name}' is damaged, so searches compare every image. Run `cbir rebuild`."


def _thumbnail_problems(snapshot: Snapshot) -> Iterator[str]:
    path = snapshot.directory / THUMBNAILS
    missing = snapshot.catalog.image_count()
    if path.exists():
        try:
            with contextlib.closing(database.connect_reader(path)) as stored:
                whole = stored.execute("PRAGMA quick_check(1)").fetchone() == ("ok",)
                missing = len(thumbnails.lacking(stored, snapshot.catalog))
        except sqlite3.OperationalError:
            raise  # the disk's fault, not the file's
        except sqlite3.DatabaseError:
            whole = False
        if not whole:
            yield f"The thumbnails are damaged. Delete {path}, then run `cbir index`."
            return
    if missing:
        yield f"{missing} images have no thumbnail. Run `cbir index`."
