"""Thumbnails: each picture at its working size as a JPEG, keyed by content hash, in a file of their own."""

import functools
import sqlite3
from collections.abc import Iterable

import numpy as np

from cbir_faiss.store.catalog import Catalog
from cbir_faiss.store.tables import Tables


class Thumbnails:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._tables = Tables(connection)
        self.commit = connection.commit

    def get(self, content_hash: bytes) -> bytes | None:
        return self._tables.value("SELECT jpeg FROM thumbnails WHERE hash = ?", (content_hash,))

    def put(self, content_hash: bytes, jpeg: bytes) -> None:
        self._tables.execute("INSERT OR IGNORE INTO thumbnails (hash, jpeg) VALUES (?, ?)", (content_hash, jpeg))

    def lacking(self, catalog: Catalog) -> np.ndarray:
        """The ids of the images that have no thumbnail."""
        has = functools.partial(self._tables.value, "SELECT 1 FROM thumbnails WHERE hash = ?")
        return np.array([image_id for image_id, content in catalog.contents() if not has((content,))], np.int64)

    def delete_unused(self, catalog: Catalog, hashes: Iterable[bytes]) -> None:
        unused = [(content,) for content in hashes if not catalog.has_content(content)]
        self._tables.each("DELETE FROM thumbnails WHERE hash = ?", unused)
        self.commit()

    def reconcile(self, catalog: Catalog) -> np.ndarray:
        """Delete those that a killed run left over, and return the images that have none."""
        wanted = catalog.tables.value("SELECT count(DISTINCT hash) FROM files")
        if self._tables.value("SELECT count(*) FROM thumbnails") == wanted:
            return np.empty(0, np.int64)
        self.delete_unused(catalog, (content for (content,) in self._tables.execute("SELECT hash FROM thumbnails")))
        return self.lacking(catalog)

    def is_whole(self) -> bool:
        return self._tables.value("PRAGMA main.quick_check(1)") == "ok"
