"""Thumbnails: each picture at its working size as a JPEG, keyed by content hash, in a file of their own."""

import io
import sqlite3

from PIL import Image

from cbir_faiss.store.catalog import Catalog

SCHEMA = "CREATE TABLE thumbnails (hash BLOB NOT NULL UNIQUE, jpeg BLOB NOT NULL);"


def encode(image: Image.Image) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=75, comment=b"")
    return buffer.getvalue()


def read(database: sqlite3.Connection, content_hash: bytes) -> bytes | None:
    row = database.execute("SELECT jpeg FROM thumbnails WHERE hash = ?", (content_hash,)).fetchone()
    return row and row[0]


def lacking(database: sqlite3.Connection, catalog: Catalog) -> list[int]:
    """The ids of the images that have no thumbnail."""
    return [
        image_id
        for image_id, content_hash in catalog.execute("SELECT id, hash FROM files")
        if not database.execute("SELECT 1 FROM thumbnails WHERE hash = ?", (content_hash,)).fetchone()
    ]
