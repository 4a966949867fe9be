"""The record of truth, and the questions asked of it."""

import dataclasses
import json
import math
import sqlite3
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any

import numpy as np

from cbir_faiss.images import details
from cbir_faiss.sources.locations import PathLike, enclosing_folders, shown, spellings
from cbir_faiss.store import migrations
from cbir_faiss.store.conditions import EVERYTHING, Condition, joined, one_of
from cbir_faiss.store.exclusions import Exclusions
from cbir_faiss.store.records import Failure, Photo
from cbir_faiss.store.roots import GIVEN, NOWHERE, Roots
from cbir_faiss.store.stored_method import StoredMethod
from cbir_faiss.store.tables import Tables

_PRESENT = f"files WHERE root != {NOWHERE}"
_PHOTOS = f"""
SELECT files.id AS id, location, path, size, width, height, taken, camera, key, hash, stamp,
    (SELECT json_group_object(name, json(value)) FROM metadata WHERE metadata.id = files.id) AS metadata
FROM (SELECT * FROM {_PRESENT}) AS files LEFT JOIN roots ON roots.id = root
"""


class Catalog:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self.tables = Tables(connection)
        self.roots = Roots(self.tables)
        self.exclusions = Exclusions(self.tables)

    @property
    def format(self) -> int:
        return migrations.format_of(self.tables.connection)

    def count(self, within: Condition = EVERYTHING) -> int:
        """Held images count nowhere but in `count_held`."""
        if within is EVERYTHING:
            return self.tables.value("SELECT images FROM totals") - self.count_held()
        return self.tables.value(f"SELECT count(*) FROM {_PRESENT} AND ({within.sql})", within.values)

    def ids(self, within: Condition = EVERYTHING) -> np.ndarray:
        return self.tables.integers(f"SELECT id FROM {_PRESENT} AND ({within.sql})", within.values)

    def passing(self, ids: Iterable[int], within: Condition) -> set[int]:
        return set(self.ids(joined("AND", [one_of("files.id", ids), within])).tolist())

    def count_held(self) -> int:
        return self.tables.value("SELECT count(*) FROM held")

    def held_ids(self, before: float = math.inf) -> np.ndarray:
        return self.tables.integers("SELECT id FROM held WHERE since < ?", (before,))

    def count_without_details(self) -> int:
        return self.count(Condition("details_version < ?", (details.VERSION,)))

    def photo_at(self, path: PathLike) -> Photo | None:
        for location in spellings(path):
            if span := self.roots.enclosing(location):
                for photo in self._photos("WHERE root = ? AND path = ?", span):
                    return photo
        return None

    def photos(self, ids: Iterable[int]) -> dict[int, Photo]:
        sql, values = one_of("files.id", ids)
        return {photo.id: photo for photo in self._photos(f"WHERE {sql}", values)}

    def page(self, offset: int, limit: int | None, within: Condition) -> Iterator[Photo]:
        """Photos folder by folder, in order of name."""
        chosen = f"SELECT id FROM {_PRESENT} AND ({within.sql}) ORDER BY root, path LIMIT ? OFFSET ?"
        values = (*within.values, -1 if limit is None else limit, offset)
        return self._photos(f"WHERE files.id IN ({chosen}) ORDER BY root, path", values)

    def photos_by_id(self, within: Condition = EVERYTHING) -> Iterator[Photo]:
        return self._photos(f"WHERE {within.sql} ORDER BY files.id", within.values)

    def _photos(self, clause: str, values: tuple[Any, ...]) -> Iterator[Photo]:
        for row in self.tables.rows(_PHOTOS + clause, values):
            location = row.pop("location")
            row["path"] = row["key"] if location is None else shown(location + row["path"])
            row["taken"] = row["taken"] and datetime.fromisoformat(row["taken"])
            row["metadata"] = json.loads(row["metadata"])
            yield Photo(**row)

    def keyed(self, keys: Iterable[str]) -> dict[str, int]:
        """The ids of those that are known."""
        sql, values = one_of("key", keys)
        return dict(self.tables.execute(f"SELECT key, id FROM files WHERE {sql}", values))

    def photo_by_key(self, key: str) -> Photo | None:
        return next(self._photos("WHERE key = ?", (key,)), None)

    def photos_with(self, content_hash: bytes) -> list[Photo]:
        return list(self._photos("WHERE hash = ?", (content_hash,)))

    def has_content(self, content_hash: bytes) -> bool:
        return bool(self.tables.value("SELECT 1 FROM files WHERE hash = ?", (content_hash,)))

    def contents(self) -> Iterator[tuple[int, bytes]]:
        """The id and content hash of every image that has a picture."""
        return self.tables.execute(f"SELECT id, hash FROM {_PRESENT} AND hash != x''")

    def folders(self) -> list[str]:
        """The roots, and every folder that holds a photo or lies above one within its root."""
        roots = self.roots.all()
        found = set(roots.values())
        paths = self.tables.execute(f"SELECT root, path FROM {_PRESENT} AND root != {GIVEN}")
        for root, parent in {(root, path.rpartition(b"/")[0]) for root, path in paths}:
            found.update(roots[root] + folder for folder in enclosing_folders(parent) if parent)
        return [shown(folder) for folder in sorted(found)]

    def cameras(self) -> list[str]:
        known = f"SELECT DISTINCT camera FROM {_PRESENT} AND camera IS NOT NULL ORDER BY camera"
        return [camera for (camera,) in self.tables.execute(known)]

    def failures(self, roots: Iterable[int] | None = None) -> list[Failure]:
        sql, values = EVERYTHING if roots is None else one_of("root", roots)
        rows = self.tables.execute(
            "SELECT location, path, kind, reason FROM failures JOIN roots ON roots.id = root "
            f"WHERE kind != 'other' AND {sql} ORDER BY location, path",
            values,
        )
        return [Failure(shown(root + path), kind, reason) for root, path, kind, reason in rows]

    def count_failures(self, kinds: Iterable[str]) -> int:
        sql, values = one_of("kind", kinds)
        return self.tables.value(f"SELECT count(*) FROM failures WHERE {sql}", values)

    def methods(self) -> dict[str, StoredMethod]:
        columns = ", ".join(field.name for field in dataclasses.fields(StoredMethod))
        rows = self.tables.rows(f"SELECT {columns} FROM methods ORDER BY rowid")
        return {row["name"]: StoredMethod(**row) for row in rows}

    def dead_rows(self, method: str) -> np.ndarray:
        return self.tables.integers("SELECT row FROM dead_rows WHERE method = ?", (method,))

    def commit_mark(self) -> int:
        """A random number that every commit changes."""
        return self.tables.value("SELECT commit_mark FROM totals")

    def damage(self) -> str | None:
        """What is wrong with the catalog in itself. It reads the whole file."""
        if (verdict := self.tables.value("PRAGMA main.integrity_check(1)")) != "ok":
            return verdict
        if not migrations.has_its_columns(self.tables.connection, migrations.CATALOG_SCRIPTS):
            return "a column is missing"
        rooted = self.count(Condition(f"root IN (SELECT id FROM roots) OR (root = {GIVEN} AND key IS NOT NULL)"))
        return (
            None if rooted == self.count(Condition("id")) == self.count() and self.methods() else "its tables disagree"
        )
