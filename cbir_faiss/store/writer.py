"""The one writer. Descriptors and thumbnails reach the disk before the transaction that counts them."""

import contextlib
import dataclasses
import sqlite3
import time
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import filelock
import numpy as np

from cbir_faiss import durable
from cbir_faiss.errors import IndexBusyError, IndexNotFoundError
from cbir_faiss.store import database, thumbnails
from cbir_faiss.store.catalog import Catalog
from cbir_faiss.store.home import CATALOG, LOCK, THUMBNAILS, VECTOR_FILE
from cbir_faiss.store.stored_method import DESCRIPTOR, ID, StoredMethod

COMMIT_SECONDS = 2.0
_DEAD_SHARE = 0.2
_COPY_ROWS = 8192


@contextlib.contextmanager
def locked(directory: Path) -> Iterator[None]:
    lock = filelock.FileLock(directory / LOCK)
    with database.storage_errors(directory):
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            raise IndexBusyError(
                f"Another process is writing to the index at {directory}. Try again when it has finished; "
                "searches work meanwhile."
            ) from None
        try:
            yield
        finally:
            lock.release()


@contextlib.contextmanager
def open_writer(directory: Path) -> Iterator["Writer"]:
    """Hold the index for writing. Leaving commits; an exception discards what is not yet committed."""
    if not (directory / CATALOG).exists():
        raise IndexNotFoundError(f"The index at {directory} has been deleted. Create it again with `cbir index`.")
    with locked(directory), contextlib.ExitStack() as stack:
        catalog = stack.enter_context(database.writing(directory / CATALOG))
        if not (directory / THUMBNAILS).exists():
            database.create(directory / THUMBNAILS, thumbnails.SCHEMA)
        writer = Writer(directory, Catalog(catalog), stack.enter_context(database.writing(directory / THUMBNAILS)))
        stack.callback(writer.close_files)
        yield writer
        writer.commit()
        writer.compact()


class Writer:
    def __init__(self, directory: Path, catalog: Catalog, thumbnail_database: sqlite3.Connection) -> None:
        self.directory = directory
        self.catalog = catalog
        self.methods = StoredMethod.read_all(catalog)
        self._committed = dict(self.methods)
        self._thumbnails = thumbnail_database
        self._files: dict[Path, IO[bytes]] = {}
        self._retired: list[int] = []
        self._released_hashes: set[bytes] = set()
        self._last_commit = time.monotonic()

    def put_method(self, stored: StoredMethod) -> None:
        """Add a method, or switch one to a new generation of files that has no dead rows."""
        self.catalog.execute("DELETE FROM dead_rows WHERE method = ?", (stored.name,))
        self.methods[stored.name] = stored

    def change_method(self, name: str, **changes: Any) -> None:
        self.methods[name] = dataclasses.replace(self.methods[name], **changes)

    def append(self, name: str, ids: Iterable[int] | np.ndarray, descriptors: np.ndarray) -> None:
        stored = self.methods[name]
        rows = np.ascontiguousarray(descriptors, DESCRIPTOR)
        self._file(stored, "f32", stored.dim * DESCRIPTOR.itemsize).write(rows.data)
        self._file(stored, "ids", ID.itemsize).write(np.asarray(ids, ID).tobytes())
        self.change_method(
            name, row_count=stored.row_count + len(rows), checksum=zlib.crc32(rows.data, stored.checksum)
        )

    def _file(self, stored: StoredMethod, extension: str, row_bytes: int) -> IO[bytes]:
        path = stored.file(self.directory, extension)
        if path not in self._files:
            # Mapping refuses a file that is cut short, which `truncate` would pad with zeros.
            stored.descriptors(self.directory)
            stored.ids(self.directory)
            self._files[path] = path.open("ab")
            self._files[path].truncate(stored.row_count * row_bytes)  # drop what a killed run left
            durable.sync_directory(self.directory)
        return self._files[path]

    def retire(self, image_id: int) -> None:
        """An image's committed descriptors and thumbnail no longer show its file."""
        self._retired.append(image_id)
        self._released_hashes.add(self.catalog.value("SELECT hash FROM files WHERE id = ?", (image_id,)))

    def delete(self, ids: Iterable[int]) -> int:
        count = 0
        for image_id in map(int, ids):
            self.retire(image_id)
            count += self.catalog.execute("DELETE FROM files WHERE id = ?", (image_id,)).rowcount
        return count

    def put_thumbnails(self, pairs: Iterable[tuple[bytes, bytes]]) -> None:
        self._thumbnails.executemany("INSERT OR IGNORE INTO thumbnails VALUES (?, ?)", pairs)

    def reconcile_thumbnails(self) -> np.ndarray:
        """Delete thumbnails that a killed run left over, and return the images that have none."""
        count = self._thumbnails.execute("SELECT count(*) FROM thumbnails").fetchone()[0]
        if count == self.catalog.value("SELECT count(DISTINCT hash) FROM files"):
            return np.empty(0, np.int64)
        self._delete_unused_thumbnails(row[0] for row in self._thumbnails.execute("SELECT hash FROM thumbnails"))
        return np.array(thumbnails.lacking(self._thumbnails, self.catalog), ID)

    def _delete_unused_thumbnails(self, hashes: Iterable[bytes]) -> None:
        unused = [(key,) for key in hashes if not self.catalog.value("SELECT 1 FROM files WHERE hash = ?", (key,))]
        self._thumbnails.executemany("DELETE FROM thumbnails WHERE hash = ?", unused)
        self._thumbnails.commit()

    def commit_if_due(self) -> None:
        if time.monotonic() - self._last_commit >= COMMIT_SECONDS:
            self.commit()

    def commit(self) -> None:
        self._mark_dead_rows()
        for file in self._files.values():
            durable.flush(file)
        self._thumbnails.commit()
        if self.methods != self._committed:
            self.catalog.execute("DELETE FROM methods")
            places = ", ".join("?" * len(dataclasses.fields(StoredMethod)))
            rows = map(dataclasses.astuple, self.methods.values())
            self.catalog.database.executemany(f"INSERT INTO methods VALUES ({places})", rows)
        self.catalog.database.commit()
        self._committed = dict(self.methods)
        self._delete_unused_thumbnails(self._released_hashes)
        self._released_hashes.clear()
        self._last_commit = time.monotonic()

    def _mark_dead_rows(self) -> None:
        # Only committed rows can be retired: an edited image's new row comes after them.
        for name, stored in self._committed.items() if self._retired else ():
            if stored.generation == self.methods[name].generation:
                rows = np.flatnonzero(np.isin(stored.ids(self.directory), self._retired)).tolist()
                marked = self.catalog.database.executemany(
                    "INSERT OR IGNORE INTO dead_rows VALUES (?, ?)", ((name, row) for row in rows)
                )
                self.change_method(name, dead_count=stored.dead_count + marked.rowcount)
        self._retired.clear()

    def compact(self) -> None:
        """Copy the live rows of methods with many dead ones to new files, and delete unused files."""
        for name, old in list(self.methods.items()):
            if old.dead_count > _DEAD_SHARE * old.row_count:
                live = np.delete(np.arange(old.row_count), old.dead_rows(self.catalog))
                descriptors, ids = old.descriptors(self.directory), old.ids(self.directory)
                if zlib.crc32(descriptors.data) != old.checksum:
                    continue  # a copy would give the damage a fresh checksum, and hide it from `verify`
                self.put_method(
                    dataclasses.replace(old, generation=durable.new_generation(), row_count=0, dead_count=0, checksum=0)
                )
                for start in range(0, len(live), _COPY_ROWS):
                    rows = live[start : start + _COPY_ROWS]
                    self.append(name, ids[rows], descriptors[rows])
                self.commit()
                self._delete_unused_files()
        self._delete_unused_files()

    def _delete_unused_files(self) -> None:
        self.close_files()
        generations = {stored.generation for stored in self.methods.values()}
        durable.delete_other_generations(self.directory, VECTOR_FILE, generations)

    def close_files(self) -> None:
        while self._files:
            with contextlib.suppress(OSError):  # on a full disk; nothing that is committed is buffered
                self._files.popitem()[1].close()
