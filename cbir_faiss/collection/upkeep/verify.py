"""Checks that an index's parts are whole and agree with each other."""

from collections.abc import Iterator

import numpy as np

from cbir_faiss.errors import StorageError
from cbir_faiss.index import cache
from cbir_faiss.store.home import THUMBNAILS
from cbir_faiss.store.reader import Snapshot

_REINDEX = "Restore it from a backup, or run `cbir drop` and index the folders again."


def problems(snapshot: Snapshot) -> Iterator[str]:
    """What is wrong, each with its remedy. Work that a run has not yet done is not a problem."""
    if damage := snapshot.catalog.damage():
        yield f"The catalog is damaged ({damage}). {_REINDEX}"
        return
    image_ids = snapshot.catalog.ids()
    for name in snapshot.methods:
        yield from _method_problems(snapshot, name, image_ids)
    yield from _thumbnail_problems(snapshot)


def _method_problems(snapshot: Snapshot, name: str, image_ids: np.ndarray) -> Iterator[str]:
    stored = snapshot.methods[name]
    try:
        rows = snapshot.rows(name)
    except StorageError as error:
        yield str(error)
        return
    if not stored.has_checksums_of(rows.matrix, rows.ids):
        yield f"The '{name}' descriptors do not match their checksum. {stored.remedy}"
    elif not rows.live_count == stored.images == len(np.intersect1d(rows.ids[rows.live], image_ids)):
        yield f"The '{name}' rows do not match the catalog's images. {stored.remedy}"
    path = stored.file(snapshot.directory, "faiss")
    if path.exists() and not cache.is_whole(path, stored.generation):
        yield f"The FAISS index of '{name}' is damaged, so searches compare every image. Run `cbir rebuild`."


def _thumbnail_problems(snapshot: Snapshot) -> Iterator[str]:
    missing = snapshot.count_without_thumbnails()
    if missing is None:
        yield f"The thumbnails are damaged. Delete {snapshot.directory / THUMBNAILS}, then run `cbir index`."
    elif missing:
        yield f"{missing} images have no thumbnail. Run `cbir index`."
