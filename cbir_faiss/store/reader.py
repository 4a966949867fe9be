"""Consistent views of an index for any number of threads, while a writer goes on."""

import contextlib
import logging
import sqlite3
import threading
from collections import OrderedDict
from collections.abc import Hashable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from cbir_faiss.errors import InvalidInputError, StorageError
from cbir_faiss.index import MetricView, Rows, Selection, Shortlist, staleness
from cbir_faiss.methods.registry import DEFAULT_METHOD
from cbir_faiss.store import database
from cbir_faiss.store.catalog import Catalog
from cbir_faiss.store.conditions import EVERYTHING, Condition
from cbir_faiss.store.faults import require_index, storage_errors
from cbir_faiss.store.filters import Filter
from cbir_faiss.store.home import CATALOG, THUMBNAILS, file_identity
from cbir_faiss.store.migrations import CATALOG_SCRIPTS, THUMBNAIL_SCRIPTS
from cbir_faiss.store.records import Photo
from cbir_faiss.store.stored_method import StoredMethod, require_method
from cbir_faiss.store.thumbnails import Thumbnails

if TYPE_CHECKING:
    from cbir_faiss.store.points import Points

_log = logging.getLogger(__name__)
_KEPT_SELECTIONS = 32


class _SearchOnly(MetricView):
    """Says why it cannot change: all of a reader's searches share it."""

    def _refuse(self, *arguments: object, **options: object) -> NoReturn:
        raise InvalidInputError(
            "An ImageIndex's vectors are for searching only. Change the photos through the ImageIndex, "
            "or add `descriptors(ids())` to a MetricIndex of your own."
        )

    add = remove = build = _refuse


class _Commit:
    """What all snapshots of one commit share: its mapped files, and what was worked out from them."""

    def __init__(self, directory: Path, catalog: Catalog) -> None:
        self.mark, self.methods = catalog.commit_mark(), catalog.methods()
        self.mapped: dict[str, tuple[np.ndarray, np.ndarray]] = {}
        self.damage: dict[str, str] = {}
        for name, stored in self.methods.items():
            try:
                self.mapped[name] = stored.mapped(directory)
            except StorageError as error:
                self.damage[name] = str(error)
        self.rows: dict[str, Rows] = {}
        self.selections: OrderedDict[tuple[str, Condition], Selection] = OrderedDict()
        self.searched: set[str] = set()
        self.without_details: int | None = None

    def is_shown_by(self, catalog: Catalog) -> bool:
        # Format 1 marks no commit.
        return self.mark == catalog.commit_mark() and (self.mark != 0 or self.methods == catalog.methods())


class Snapshot:
    """The index as one commit left it."""

    def __init__(self, reader: Reader, catalog: Catalog, commit: _Commit, thumbnails: Thumbnails | None) -> None:
        self._thumbnails = thumbnails
        self.directory = reader.directory
        self.catalog = catalog
        self.methods = commit.methods
        self._reader, self._commit = reader, commit

    @property
    def revision(self) -> Hashable:
        return self._commit.mark or repr(self.methods)  # format 1 marks no commit

    @property
    def default_method(self) -> str:
        if DEFAULT_METHOD in self.methods:
            return DEFAULT_METHOD
        return min(self.methods.values(), key=lambda one: (not one.is_installed, one.is_external)).name

    @property
    def installed_methods(self) -> list[str]:
        """The methods whose code is here. The others keep their data."""
        return [name for name, stored in self.methods.items() if stored.is_installed]

    def stored(self, name: str) -> StoredMethod:
        return require_method(self.methods, name)

    def rows(self, name: str) -> Rows:
        commit, stored = self._commit, self.stored(name)
        if name in commit.damage:
            raise StorageError(commit.damage[name])
        with self._reader.opening:
            if name not in commit.rows:
                descriptors, ids = commit.mapped[name]
                if not stored.are_its_ids(ids):
                    raise stored.damage
                rows = Rows(descriptors, ids, self.catalog.dead_rows(name))
                if len(held := self.catalog.held_ids()):
                    rows.kill(rows.select(held).numbers)
                commit.rows[name] = rows
            return commit.rows[name]

    def searched_rows(self, name: str) -> Rows:
        """Like `rows`, but it says once for each commit if some images have none."""
        rows = self.rows(name)
        if name not in self._commit.searched:
            self._commit.searched.add(name)
            if (lacking := self.catalog.count() - rows.live_count) > 0:
                remedy = (
                    "Put theirs in" if self.methods[name].is_external else "Run `cbir index`, or put in their pictures"
                )
                _log.warning("%d images lack '%s' and are not searched. %s.", lacking, name, remedy)
        return rows

    def vectors(self, name: str, *, exact: bool = False) -> MetricView:
        """A method's searchable rows. With `exact`, its FAISS index is not loaded."""
        rows, stored = self.searched_rows(name), self.methods[name]
        shortlist = None if exact else self._reader.shortlist(stored)
        return _SearchOnly(stored.method.metric, rows, shortlist, stored.factory, stored.recall)

    def points(self, name: str) -> list[Any]:
        """The FAISS indexes of a method's local features."""
        return self._reader.points().indexes(self.stored(name), self.rows(name))

    def condition(self, wanted: Filter) -> Condition:
        if wanted.needs_details and self._commit.without_details is None:
            self._commit.without_details = lacking = self.catalog.count_without_details()
            if lacking:
                _log.warning(
                    "The dates and cameras of %d images have not been read yet, so they do not pass. Run `cbir index`.",
                    lacking,
                )
        return wanted.condition(self.catalog.roots)

    def selection(self, name: str, within: Condition) -> Selection | None:
        """The rows of a method that pass a filter, kept for later searches of this commit. None means all."""
        if within is EVERYTHING:
            return None
        kept, key = self._commit.selections, (name, within)
        found = kept.get(key) or self.rows(name).select(self.catalog.ids(within))
        with self._reader.opening:
            kept[key] = found
            kept.move_to_end(key)
            if len(kept) > _KEPT_SELECTIONS:
                kept.popitem(last=False)
        return found

    def thumbnail(self, photo: Photo) -> bytes | None:
        """Unless the snapshot was taken `with_thumbnails`, a later commit may have deleted it."""
        return self._thumbnails.get(photo.hash) if self._thumbnails else self._reader.thumbnail(photo)

    def count_without_thumbnails(self) -> int:
        """For a snapshot that was taken `with_thumbnails`."""
        return len(self._thumbnails.lacking(self.catalog)) if self._thumbnails else self.catalog.count()


class Reader:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.opening = threading.Lock()
        self._catalogs = database.Pool(directory / CATALOG, CATALOG_SCRIPTS)
        self._thumbnails = database.Pool(directory / THUMBNAILS, THUMBNAIL_SCRIPTS)
        self._latest: _Commit | None = None
        self._shortlists: dict[str, tuple[object, Shortlist | None]] = {}
        self._points: Points | None = None

    @contextlib.contextmanager
    def snapshot(self, *, with_thumbnails: bool = False) -> Iterator[Snapshot]:
        previous = None
        with storage_errors(self.directory):
            while True:
                with contextlib.ExitStack() as stack:
                    catalog, commit = self._catalog(stack), self._latest
                    if commit is None or not commit.is_shown_by(catalog):
                        commit = _Commit(self.directory, catalog)
                    thumbnails = stack.enter_context(self.thumbnails()) if with_thumbnails else None
                    # Thumbnails are deleted after the commit that drops them, so the latest commit has all of its own.
                    if thumbnails and not self._is_latest(commit):
                        continue
                    if not commit.damage:
                        self._latest = commit
                    # Files that are missing may have been compacted away since this transaction began.
                    if not commit.damage or commit.methods == previous:
                        yield Snapshot(self, catalog, commit, thumbnails)
                        return
                    previous = commit.methods

    def _catalog(self, stack: contextlib.ExitStack) -> Catalog:
        try:
            return Catalog(stack.enter_context(self._catalogs.transaction()))
        except sqlite3.DatabaseError:
            self.close()
            require_index(self.directory)  # it may have been dropped
            raise

    def _is_latest(self, commit: _Commit) -> bool:
        with contextlib.ExitStack() as stack:
            return commit.is_shown_by(self._catalog(stack))

    def shortlist(self, stored: StoredMethod) -> Shortlist | None:
        """The method's FAISS index, read again only when its file has been replaced."""
        is_small = staleness.is_small(stored.images)
        key = (stored.generation, file_identity(stored.file(self.directory, "faiss")), is_small)
        with self.opening:
            if self._shortlists.get(stored.name, (None,))[0] != key:
                shortlist = stored.read_shortlist(self.directory)
                if shortlist is None and not is_small:
                    _log.warning(
                        "'%s' has no usable FAISS index, so every image is compared: exact, but slower. "
                        "`cbir index` builds it.",
                        stored.name,
                    )
                self._shortlists[stored.name] = key, shortlist
            return self._shortlists[stored.name][1]

    def points(self) -> Points:
        from cbir_faiss.store.points import Points

        with self.opening:
            self._points = self._points or Points(self.directory)
            return self._points

    @contextlib.contextmanager
    def thumbnails(self) -> Iterator[Thumbnails | None]:
        """None where their file is missing."""
        if not (self.directory / THUMBNAILS).exists():
            yield None
            return
        with self._thumbnails.transaction() as connection:
            yield Thumbnails(connection)

    def thumbnail(self, photo: Photo) -> bytes | None:
        with storage_errors(self.directory), self.thumbnails() as stored:
            return stored.get(photo.hash) if stored else None

    def close(self) -> None:
        self._catalogs.close()
        self._thumbnails.close()
        self._latest, self._shortlists, self._points = None, {}, None
