"""The one writer. Descriptors and thumbnails reach the disk before the transaction that counts them."""

import contextlib
import dataclasses
import itertools
import json
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock
import numpy as np
from numpy.typing import ArrayLike

from cbir_faiss import durable
from cbir_faiss.errors import IndexBusyError
from cbir_faiss.images.details import VERSION as DETAILS_VERSION
from cbir_faiss.images.details import Details
from cbir_faiss.images.formats import reader_version
from cbir_faiss.images.geometry import Size
from cbir_faiss.index import Rows, staleness
from cbir_faiss.index.row_files import RowWriter
from cbir_faiss.sources.listing import INDEX_MARK
from cbir_faiss.store import database
from cbir_faiss.store.catalog import Catalog
from cbir_faiss.store.conditions import one_of
from cbir_faiss.store.faults import require_index, storage_errors
from cbir_faiss.store.home import CATALOG, LOCK, THUMBNAILS, VECTOR_FILE
from cbir_faiss.store.migrations import CATALOG_SCRIPTS, THUMBNAIL_SCRIPTS
from cbir_faiss.store.records import File
from cbir_faiss.store.roots import GIVEN, NOWHERE
from cbir_faiss.store.stored_method import StoredMethod
from cbir_faiss.store.thumbnails import Thumbnails

COMMIT_SECONDS = 2.0


@contextlib.contextmanager
def locked(directory: Path) -> Iterator[None]:
    with storage_errors(directory):
        lock = filelock.FileLock(directory / LOCK, mode=durable.file_mode(directory))
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            raise IndexBusyError(
                f"Another process is writing to the index at {directory}. Try again when it has finished; "
                "searches work meanwhile."
            ) from None
        try:
            if not (directory / INDEX_MARK).exists():
                (directory / INDEX_MARK).touch()
            yield
        finally:
            lock.release()


@contextlib.contextmanager
def open_writer(directory: Path, before: Callable[[], object] = lambda: None) -> Iterator[Writer]:
    """Hold the index for writing. Leaving commits; an exception discards what is not yet committed.

    `before` is called under the lock, while no file is open yet.
    """
    require_index(directory)
    with locked(directory), contextlib.ExitStack() as stack:
        before()
        catalog = Catalog(stack.enter_context(database.writing(directory / CATALOG, CATALOG_SCRIPTS)))
        if not (directory / THUMBNAILS).exists():
            database.create(directory / THUMBNAILS, THUMBNAIL_SCRIPTS)
        thumbnails = Thumbnails(stack.enter_context(database.writing(directory / THUMBNAILS, THUMBNAIL_SCRIPTS)))
        writer = Writer(directory, catalog, thumbnails, stack.enter_context(contextlib.closing(RowWriter(directory))))
        yield writer
        writer.commit()
        writer.compact()


class Writer:
    def __init__(self, directory: Path, catalog: Catalog, thumbnails: Thumbnails, row_writer: RowWriter) -> None:
        self.directory, self.catalog, self.thumbnails = directory, catalog, thumbnails
        self.methods = catalog.methods()
        self._tables, self._row_writer = catalog.tables, row_writer
        self._committed = dict(self.methods)
        self._retired: list[int] = []
        self._released_hashes: set[bytes] = set()
        self._last_commit = time.monotonic()

    def put_method(self, stored: StoredMethod) -> None:
        """Add a method, or switch one to a new generation of files that has no dead rows."""
        self._tables.execute("DELETE FROM dead_rows WHERE method = ?", (stored.name,))
        self.methods[stored.name] = dataclasses.replace(stored, dead_count=0)

    def drop_method(self, name: str) -> None:
        self.put_method(self.methods[name].emptied())
        del self.methods[name]

    def change_method(self, name: str, **changes: Any) -> None:
        self.methods[name] = dataclasses.replace(self.methods[name], **changes)

    def rows(self, name: str) -> Rows:
        """A method's rows. Commit first."""
        return Rows(*self.methods[name].mapped(self.directory), self.catalog.dead_rows(name))

    def append(self, name: str, ids: ArrayLike, descriptors: np.ndarray) -> None:
        self.methods[name] = self._row_writer.append(self.methods[name], ids, descriptors)

    def stage(self, staged: StoredMethod, ids: ArrayLike, descriptors: np.ndarray) -> StoredMethod:
        """Append to a generation that no reader sees until `put_method`."""
        return self._row_writer.append(staged, ids, descriptors)

    def stage_copy(self, staged: StoredMethod, rows: Rows, numbers: np.ndarray) -> StoredMethod:
        return self._row_writer.copy(staged, rows, numbers)

    def put_photo(self, file: File, content_hash: bytes, size: Size, details: Details) -> int:
        """Record a new or edited file, and return its image's id."""
        row = file.columns | {"hash": content_hash, "width": size[0], "height": size[1]} | _detail_columns(details)
        if file.id is None:
            return self._tables.insert("files", row)
        self._retire(file.id)
        self._tables.update("files", file.id, row)
        return file.id

    def put_keyed(
        self, key: str, known: int | None, content_hash: bytes, length: int, size: Size, details: Details
    ) -> int:
        """Record an image that was given under a key, in place of any `known` one, and return its id."""
        image_id = self.put_photo(File(b"", GIVEN, key.encode(), length, "", known, None), content_hash, size, details)
        self._tables.update("files", image_id, {"key": key})
        self._tables.execute("DELETE FROM metadata WHERE id = ?", (image_id,))
        return image_id

    def replace_rows(self, name: str, ids: np.ndarray, descriptors: np.ndarray) -> None:
        """One method's rows for these images. Commit first."""
        self._kill_rows(self.methods[name], ids.tolist())
        self.append(name, ids, descriptors)

    def put_details(self, image_id: int, details: Details) -> None:
        self._tables.update("files", image_id, _detail_columns(details))

    def put_metadata(self, ids: Iterable[int], metadata: Mapping[str, Any]) -> None:
        """Set these names for each image. None removes a name."""
        for image_id, (name, value) in itertools.product(ids, metadata.items()):
            if value is None:
                self._tables.execute("DELETE FROM metadata WHERE id = ? AND name = ?", (image_id, name))
            else:
                self._tables.insert(
                    "metadata", {"id": image_id, "name": name, "value": json.dumps(value)}, replace=True
                )

    def put_failure(self, file: File, kind: str, reason: str) -> None:
        row = file.columns | {"kind": kind, "reason": reason, "reader": reader_version()}
        self._tables.insert("failures", row, replace=True)

    def _retire(self, image_id: int) -> None:
        """An image's committed descriptors and thumbnail no longer show its file."""
        self._retired.append(image_id)
        self._released_hashes.add(self._tables.value("SELECT hash FROM files WHERE id = ?", (image_id,)))

    def hold(self, ids: Iterable[int]) -> int:
        """Take images out of all results, but keep their rows and thumbnails for the day that their files return."""
        sql, values = one_of("id", map(int, ids))
        self._tables.execute(
            f"INSERT INTO held (id, root, path, since) SELECT id, root, path, ? FROM files WHERE {sql}",
            (int(time.time()), *values),
        )
        return self._tables.execute(f"UPDATE files SET root = {NOWHERE}, path = id WHERE {sql}", values).rowcount

    def delete(self, ids: Iterable[int]) -> int:
        count = 0
        for image_id in map(int, ids):
            self._retire(image_id)
            count += self._tables.execute("DELETE FROM files WHERE id = ?", (image_id,)).rowcount
        return count

    def commit_if_due(self) -> None:
        if time.monotonic() - self._last_commit >= COMMIT_SECONDS:
            self.commit()

    def commit(self) -> None:
        self._mark_dead_rows()
        self._row_writer.flush()
        self.thumbnails.commit()
        if self.methods != self._committed:
            self._tables.execute("DELETE FROM methods")
            for stored in self.methods.values():
                self._tables.insert("methods", dataclasses.asdict(stored))
        if self._tables.connection.in_transaction:
            self._tables.execute("UPDATE totals SET commit_mark = random()")
            self._tables.connection.commit()
        self._committed = dict(self.methods)
        self.thumbnails.delete_unused(self.catalog, self._released_hashes)
        self._released_hashes.clear()
        self._last_commit = time.monotonic()

    def _mark_dead_rows(self) -> None:
        # Only committed rows can be retired: an edited image's new row comes after them.
        for name, stored in self._committed.items() if self._retired else ():
            if name in self.methods and stored.generation == self.methods[name].generation:
                self._kill_rows(stored, self._retired)
        self._retired.clear()

    def _kill_rows(self, committed: StoredMethod, ids: list[int]) -> None:
        rows, name = np.flatnonzero(np.isin(committed.mapped(self.directory)[1], ids)).tolist(), committed.name
        marked = self._tables.each(
            "INSERT OR IGNORE INTO dead_rows (method, row) VALUES (?, ?)", ((name, row) for row in rows)
        )
        self.change_method(name, dead_count=self.methods[name].dead_count + marked.rowcount)

    def compact(self) -> None:
        """Copy the live rows of methods with many dead ones to new files, and delete unused files."""
        for name, old in list(self.methods.items()):
            # A copy of damaged rows would get a fresh checksum, and hide the damage from `verify`.
            if staleness.is_sparse(old.row_count, old.images) and old.is_intact(self.directory):
                rows = self.rows(name)
                self.put_method(self.stage_copy(old.emptied(), rows, rows.everything.numbers))
                self.commit()
                self._delete_unused_files()
        self._delete_unused_files()

    def _delete_unused_files(self) -> None:
        self._row_writer.close()
        generations = {stored.generation for stored in self.methods.values()}
        durable.delete_other_generations(self.directory, VECTOR_FILE, generations)


def _detail_columns(details: Details) -> dict[str, Any]:
    taken = details.taken and details.taken.isoformat()
    return details._asdict() | {"taken": taken, "details_version": DETAILS_VERSION}
