"""Thumbnails: each picture at its working size as a JPEG, keyed by content hash, in a file of their own."""

import functools
import io
import sqlite3
import threading
import zlib
from collections.abc import Iterable

import numpy as np
from PIL import JpegImagePlugin

from cbir_faiss.store.catalog import Catalog
from cbir_faiss.store.tables import Tables


class Thumbnails:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._tables = Tables(connection)
        self.commit = connection.commit
        self._lock = threading.Lock()  # a snapshot's threads share one connection

    def get(self, content_hash: bytes) -> bytes | None:
        """None if it is missing or damaged."""
        with self._lock:
            row = self._tables.execute(
                "SELECT jpeg, checksum FROM thumbnails WHERE hash = ?", (content_hash,)
            ).fetchone()
        return row[0] if row and _is_sound(*row) else None

    def put(self, content_hash: bytes, jpeg: bytes) -> None:
        self._tables.execute(
            "INSERT INTO thumbnails (hash, jpeg, checksum) VALUES (?, ?, ?) ON CONFLICT (hash) "
            "DO UPDATE SET jpeg = excluded.jpeg, checksum = excluded.checksum WHERE jpeg IS NOT excluded.jpeg",
            (content_hash, jpeg, zlib.crc32(jpeg)),
        )

    def lacking(self, catalog: Catalog) -> np.ndarray:
        """The ids of the images that have no thumbnail."""
        has = functools.partial(self._tables.value, "SELECT 1 FROM thumbnails WHERE hash = ?")
        return np.array([image_id for image_id, content in catalog.contents() if not has((content,))], np.int64)

    def delete_unused(self, catalog: Catalog, hashes: Iterable[bytes]) -> None:
        self.delete([content for content in hashes if not catalog.has_content(content)])

    def reconcile(self, catalog: Catalog) -> np.ndarray:
        """Delete those that a killed run left over, and return the images that have none."""
        wanted = catalog.tables.value("SELECT count(DISTINCT hash) FROM files WHERE hash != x''")
        if self._tables.value("SELECT count(*) FROM thumbnails") == wanted:
            return np.empty(0, np.int64)
        self.delete_unused(catalog, (content for (content,) in self._tables.execute("SELECT hash FROM thumbnails")))
        return self.lacking(catalog)

    def damaged(self) -> list[bytes] | None:
        """The hashes of the damaged ones, or None if the file as a whole is. It reads them all."""
        if self._tables.value("PRAGMA main.integrity_check(1)") != "ok":
            return None
        rows = self._tables.execute("SELECT hash, jpeg, checksum FROM thumbnails")
        return [
            content
            for content, jpeg, checksum in rows
            if not (_is_sound(jpeg, checksum) and (checksum or _decodes(jpeg)))
        ]

    def delete(self, hashes: Iterable[bytes]) -> None:
        self._tables.each("DELETE FROM thumbnails WHERE hash = ?", zip(hashes))
        self.commit()


def _is_sound(jpeg: object, checksum: int | None) -> bool:
    if not isinstance(jpeg, bytes):
        return False
    # Format 1 kept no checksum. Zeros decode as picture data, but no encoder writes so many.
    return bytes(32) not in jpeg if checksum is None else zlib.crc32(jpeg) == checksum


def _decodes(jpeg: bytes) -> bool:
    try:
        image = JpegImagePlugin.JpegImageFile(io.BytesIO(jpeg))
        image.draft(None, (1, 1))
        image.load()
    except Exception:
        return False
    return True
