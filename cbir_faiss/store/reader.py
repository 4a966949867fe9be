"""Consistent views of an index for any number of threads, while a writer goes on."""

import contextlib
import logging
import sqlite3
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn

import numpy as np

from cbir_faiss.errors import InvalidInputError, StorageError, UnknownMethodError
from cbir_faiss.index import EXACT_BELOW, MetricIndex, Shortlist, cache
from cbir_faiss.methods.registry import DEFAULT_METHOD
from cbir_faiss.store import database, thumbnails
from cbir_faiss.store.catalog import Catalog, Photo
from cbir_faiss.store.home import CATALOG, THUMBNAILS
from cbir_faiss.store.stored_method import StoredMethod

_log = logging.getLogger(__name__)


class _Pool:
    """Read-only connections to one file, each used by one thread at a time."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._idle: list[sqlite3.Connection] = []

    @contextlib.contextmanager
    def borrow(self) -> Iterator[sqlite3.Connection]:
        try:
            connection = self._idle.pop()
        except IndexError:
            connection = database.connect_reader(self._path)
        try:
            yield connection
        finally:
            connection.rollback()
            if isinstance(connection, database.FrozenConnection):
                connection.close()
            else:
                self._idle.append(connection)

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()


class _SearchOnly(MetricIndex):
    """All of a reader's searches share it, so a change would corrupt their results."""

    def _refuse(self, *arguments: object, **options: object) -> NoReturn:
        raise InvalidInputError(
            "An ImageIndex's vectors are for searching only. Change the photos through the ImageIndex, "
            "or add `descriptors(ids())` to a MetricIndex of your own."
        )

    add = remove = build = _refuse


class _Mapped:
    """One committed state of a method's files. Once mapped, they outlive a compaction that deletes them."""

    def __init__(self, directory: Path, stored: StoredMethod) -> None:
        self.stored = stored
        self.cache_file = stored.file(directory, "faiss")
        self.damage: StorageError | None = None
        self.index: MetricIndex | None = None
        self.cache_identity: object = None
        try:
            self.descriptors, self.ids = stored.descriptors(directory), stored.ids(directory)
        except StorageError as error:
            self.damage = error


class Snapshot:
    """The index as one commit left it."""

    def __init__(self, reader: "Reader", catalog: Catalog, mapped: dict[str, _Mapped]) -> None:
        self.directory = reader.directory
        self.catalog = catalog
        self.methods = {name: files.stored for name, files in mapped.items()}
        self._reader = reader
        self._mapped = mapped

    @property
    def default_method(self) -> str:
        return DEFAULT_METHOD if DEFAULT_METHOD in self.methods else [*self.installed_methods, *self.methods][0]

    @property
    def installed_methods(self) -> list[str]:
        """The methods whose code is here. The others keep their data."""
        return [name for name, stored in self.methods.items() if stored.is_installed]

    def stored(self, name: str) -> StoredMethod:
        if name not in self.methods:
            raise UnknownMethodError(
                f"The index holds no method '{name}'. Choose one of {', '.join(self.methods)}, "
                "or add one that `cbir methods` lists with `cbir index --method NAME`."
            )
        return self.methods[name]

    def rows(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """A method's descriptors and their image ids, dead rows included."""
        files = self._mapped[self.stored(name).name]
        if files.damage:
            raise StorageError(str(files.damage))
        return files.descriptors, files.ids

    def vectors(self, name: str) -> MetricIndex:
        """A method's searchable rows, opened when first used."""
        descriptors, ids = self.rows(name)
        files, stored = self._mapped[name], self.methods[name]
        identity = _identity(files.cache_file)
        with self._reader.opening:
            if files.index is None or files.cache_identity != identity:
                shortlist = self._reader.shortlist(stored, identity)
                removed = stored.dead_rows(self.catalog)
                files.index = _SearchOnly.over(stored.method.metric, descriptors, ids, removed, shortlist)
                files.cache_identity = identity
                if lacking := self.catalog.image_count() - stored.images:
                    _log.warning("%d images lack '%s' and are not searched. Run `cbir index`.", lacking, name)
            return files.index

    def thumbnail(self, photo: Photo) -> bytes | None:
        return self._reader.thumbnail(photo)


class Reader:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.opening = threading.Lock()
        self._catalogs, self._thumbnails = _Pool(directory / CATALOG), _Pool(directory / THUMBNAILS)
        self._latest: tuple[object, dict[str, _Mapped]] = (None, {})
        self._shortlists: dict[str, tuple[object, Shortlist | None]] = {}

    @contextlib.contextmanager
    def snapshot(self) -> Iterator[Snapshot]:
        with database.storage_errors(self.directory), self._catalogs.borrow() as connection:
            catalog, previous = Catalog(connection), None
            while True:
                connection.execute("BEGIN")
                state = connection.execute("SELECT * FROM methods ORDER BY rowid").fetchall()
                known, mapped = self._latest
                if state == known:
                    break
                mapped = {row[0]: _Mapped(self.directory, StoredMethod(*row)) for row in state}
                if not any(files.damage for files in mapped.values()):
                    self._latest = state, mapped
                    break
                if state == previous:
                    break
                # A compaction may have replaced the files since this transaction began.
                previous = state
                connection.rollback()
            yield Snapshot(self, catalog, mapped)

    def shortlist(self, stored: StoredMethod, identity: object) -> Shortlist | None:
        """The method's FAISS index, read again only when its file has been replaced."""
        key = (stored.generation, identity, stored.images >= EXACT_BELOW)
        if self._shortlists.get(stored.name, (None,))[0] != key:
            shortlist = cache.read(stored.file(self.directory, "faiss"), stored.generation, stored.method.metric)
            if shortlist is None and stored.images >= EXACT_BELOW:
                _log.warning(
                    "'%s' has no usable FAISS index, so every image is compared: exact, but slower. "
                    "`cbir index` builds it.",
                    stored.name,
                )
            self._shortlists[stored.name] = key, shortlist
        return self._shortlists[stored.name][1]

    def thumbnail(self, photo: Photo) -> bytes | None:
        if not (self.directory / THUMBNAILS).exists():
            return None
        with database.storage_errors(self.directory), self._thumbnails.borrow() as connection:
            return thumbnails.read(connection, photo.hash)

    def close(self) -> None:
        self._catalogs.close()
        self._thumbnails.close()
        self._latest, self._shortlists = (None, {}), {}


def _identity(path: Path) -> object:
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size
