"""The record of truth: its tables, and the questions asked of them."""

import dataclasses
import itertools
import json
import os
import sqlite3
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from cbir_faiss.errors import InvalidInputError
from cbir_faiss.sources.locations import PathLike, below, is_url, shown, spellings

SCHEMA = """
CREATE TABLE roots (id INTEGER PRIMARY KEY, location BLOB NOT NULL UNIQUE);
CREATE TABLE excluded (location BLOB PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE files (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    root INTEGER NOT NULL, path BLOB NOT NULL, size INTEGER NOT NULL, stamp TEXT NOT NULL,
    hash BLOB NOT NULL, width INTEGER NOT NULL, height INTEGER NOT NULL,
    UNIQUE (root, path)
);
CREATE INDEX files_by_hash ON files (hash);
CREATE TABLE failures (
    root INTEGER NOT NULL, path BLOB NOT NULL, size INTEGER NOT NULL, stamp TEXT NOT NULL,
    kind TEXT NOT NULL, reason TEXT NOT NULL,
    PRIMARY KEY (root, path)
) WITHOUT ROWID;
CREATE TABLE hashed (
    root INTEGER NOT NULL, path BLOB NOT NULL, size INTEGER NOT NULL, stamp TEXT NOT NULL, hash BLOB NOT NULL,
    PRIMARY KEY (root, path)
) WITHOUT ROWID;
CREATE TABLE methods (
    name TEXT NOT NULL UNIQUE, parameters TEXT NOT NULL, metric TEXT NOT NULL, dim INTEGER NOT NULL,
    revision TEXT NOT NULL, image_version INTEGER NOT NULL, generation TEXT NOT NULL,
    row_count INTEGER NOT NULL, dead_count INTEGER NOT NULL, checksum INTEGER NOT NULL,
    factory TEXT, recall REAL NOT NULL
);
CREATE TABLE dead_rows (method TEXT NOT NULL, row INTEGER NOT NULL, PRIMARY KEY (method, row)) WITHOUT ROWID;
CREATE TABLE totals (images INTEGER NOT NULL);
INSERT INTO totals VALUES (0);
CREATE TRIGGER count_added AFTER INSERT ON files BEGIN UPDATE totals SET images = images + 1; END;
CREATE TRIGGER count_removed AFTER DELETE ON files BEGIN UPDATE totals SET images = images - 1; END;
"""

FAILED_KINDS = ("failed", "denied")
SKIPPED_KINDS = ("unsupported", "needs-extra")

_ALL = "1", ()
_PHOTOS = (
    "SELECT files.id, location, path, size, width, height, hash, stamp FROM files CROSS JOIN roots ON roots.id = root "
)


@dataclasses.dataclass(frozen=True)
class Photo:
    """An indexed photo."""

    id: int
    """Never reused; it survives edits, moves and compaction."""
    path: str
    """An absolute path or a URL."""
    size: int
    """Bytes."""
    width: int
    height: int
    hash: bytes = dataclasses.field(repr=False)
    stamp: str = dataclasses.field(repr=False)

    @property
    def is_online(self) -> bool:
        """Whether its file is there now. Object storage is not asked."""
        return is_url(os.fsencode(self.path)) or os.path.exists(self.path)


class Failure(NamedTuple):
    """A picture file that is not in the index."""

    path: str
    kind: str
    """One of `FAILED_KINDS` or `SKIPPED_KINDS`."""
    reason: str


class Span(NamedTuple):
    """A file or folder within one root."""

    root: int
    path: bytes
    """Relative to the root, without a closing `/`. Empty for the whole root."""

    @property
    def folder(self) -> bytes:
        return self.path + b"/" if self.path else b""

    def condition(self) -> tuple[str, tuple[Any, ...]]:
        """SQL for the rows at or below this path, with its values."""
        first, last = below(self.folder)
        return (
            "root = ? AND path BETWEEN ? AND ? AND (path = ? OR path >= ?)",
            (self.root, self.path, last, self.path, first),
        )


class Catalog:
    def __init__(self, database: sqlite3.Connection) -> None:
        self.database = database
        self.execute = database.execute

    def value(self, sql: str, values: tuple[Any, ...] = ()) -> Any:
        row = self.execute(sql, values).fetchone()
        return row and row[0]

    def integers(self, column: str, rest: str, values: tuple[Any, ...] = ()) -> np.ndarray:
        cursor = self.execute(f"SELECT {column} FROM {rest}", values)
        return np.fromiter(itertools.chain.from_iterable(cursor), np.int64)

    def image_count(self, under: PathLike | None = None) -> int:
        condition, values = within = self._within(under)
        if within is _ALL:
            return self.value("SELECT images FROM totals")
        return self.value(f"SELECT count(*) FROM files WHERE {condition}", values)

    def roots(self) -> dict[int, bytes]:
        return dict(self.execute("SELECT id, location FROM roots ORDER BY location"))

    def excluded(self) -> list[bytes]:
        return [row[0] for row in self.execute("SELECT location FROM excluded")]

    def enclosing(self, location: bytes) -> Span | None:
        """`location` within the innermost root that holds it, or is it."""
        holding = [(root, top) for root, top in self.roots().items() if (location + b"/").startswith(top)]
        return Span(holding[-1][0], location[len(holding[-1][1]) :]) if holding else None

    def known_spelling(self, path: PathLike) -> bytes | None:
        """The spelling of a user's path that lies in a root or above one, if any does."""
        return next((location for location in spellings(path) if self.spans(location)), None)

    def known_location(self, path: PathLike) -> bytes:
        """A user's path within the index's folders. It must be on the disk, in the index, or both."""
        location = self.known_spelling(path)
        if location is None:
            raise InvalidInputError(f"{os.fspath(path)} is in none of the index's folders. `cbir info` lists them.")
        spans = self.spans(location)
        if all(span.path for span in spans) and not (is_url(location) or os.path.lexists(location)):
            condition, values = spans[0].condition()
            if not self.value(f"SELECT 1 FROM files WHERE {condition}", values):
                raise InvalidInputError(f"The index has nothing at {shown(location)}. Check the path's spelling.")
        return location

    def spans(self, location: bytes) -> list[Span]:
        """Everything at or below `location`: part of the root around it, and whole roots under it."""
        spans = [Span(root, b"") for root, top in self.roots().items() if top.startswith(location + b"/")]
        around = self.enclosing(location)
        return [around, *spans] if around and around.path else spans

    def ids_in(self, span: Span) -> np.ndarray:
        condition, values = span.condition()
        return self.integers("id", f"files WHERE {condition}", values)

    def _within(self, folder: PathLike | None) -> tuple[str, tuple[Any, ...]]:
        """SQL for the files in `folder`, with its values. `_ALL` where that is every file."""
        spans = None if folder is None else self.spans(self.known_location(folder))
        if spans is None or sum(not span.path for span in spans) == len(self.roots()):
            return _ALL
        conditions, values = zip(*(span.condition() for span in spans), strict=True)
        return " OR ".join(f"({condition})" for condition in conditions), sum(values, ())

    def ids_under(self, folder: PathLike | None) -> np.ndarray | None:
        """None means all images."""
        condition, values = within = self._within(folder)
        return None if within is _ALL else self.integers("id", f"files WHERE {condition}", values)

    def photo_at(self, path: PathLike) -> Photo | None:
        for location in spellings(path):
            if span := self.enclosing(location):
                for photo in self._photos("WHERE root = ? AND path = ?", span):
                    return photo
        return None

    def photos(self, ids: Iterable[int]) -> dict[int, Photo]:
        found = self._photos("WHERE files.id IN (SELECT value FROM json_each(?))", (json.dumps(list(ids)),))
        return {photo.id: photo for photo in found}

    def page(self, offset: int, limit: int | None, under: PathLike | None) -> Iterator[Photo]:
        """Photos folder by folder, in order of name."""
        condition, values = self._within(under)
        chosen = f"SELECT id FROM files WHERE {condition} ORDER BY root, path LIMIT ? OFFSET ?"
        return self._photos(
            f"WHERE files.id IN ({chosen}) ORDER BY root, path", (*values, -1 if limit is None else limit, offset)
        )

    def folders(self) -> list[str]:
        """The roots, and every folder that holds a photo or lies above one within its root."""
        roots = self.roots()
        found = set(roots.values())
        parents = {(root, path.rpartition(b"/")[0]) for root, path in self.execute("SELECT root, path FROM files")}
        for root, parent in parents:
            parts = parent.split(b"/") if parent else []
            found.update(roots[root] + b"/".join(parts[: depth + 1]) + b"/" for depth in range(len(parts)))
        return [shown(folder) for folder in sorted(found)]

    def photos_by_id(self) -> Iterator[Photo]:
        return self._photos("ORDER BY files.id", ())

    def _photos(self, clause: str, values: tuple[Any, ...]) -> Iterator[Photo]:
        for image_id, root, path, *rest in self.execute(_PHOTOS + clause, values):
            yield Photo(image_id, shown(root + path), *rest)

    def failures(self, roots: Iterable[int]) -> list[Failure]:
        rows = self.execute(
            "SELECT location, path, kind, reason FROM failures JOIN roots ON roots.id = root "
            "WHERE kind != 'other' AND root IN (SELECT value FROM json_each(?)) ORDER BY location, path",
            (json.dumps(list(roots)),),
        )
        return [Failure(shown(root + path), kind, reason) for root, path, kind, reason in rows]
