"""Checks that an index's parts are whole and agree with each other."""

import zlib
from collections.abc import Iterator

import numpy as np

from cbir_faiss.errors import StorageError
from cbir_faiss.index import sealed
from cbir_faiss.store.faults import REINDEX, REPAIR, storage_errors
from cbir_faiss.store.reader import Reader, Snapshot
from cbir_faiss.store.salvage import damaged_thumbnails
from cbir_faiss.text import counted


def problems(reader: Reader) -> Iterator[str]:
    """What is wrong, each with its remedy. Work that a run has not yet done is not a problem."""
    with storage_errors(reader.directory):
        damaged = damaged_thumbnails(reader.directory)
    with reader.snapshot(with_thumbnails=damaged is not None) as snapshot:
        if damage := snapshot.catalog.damage():
            yield f"The catalog is damaged ({damage}). {REINDEX}"
            return
        image_ids = snapshot.catalog.ids()
        for name in snapshot.methods:
            yield from _method_problems(snapshot, name, image_ids)
        if damaged is None or damaged:
            part = counted(len(damaged), "thumbnail") if damaged else "The file of thumbnails"
            yield f"{part} cannot be read. {REPAIR}"
        elif missing := snapshot.count_without_thumbnails():
            yield f"{missing} images have no thumbnail. Run `cbir index`."


def _method_problems(snapshot: Snapshot, name: str, image_ids: np.ndarray) -> Iterator[str]:
    stored = snapshot.methods[name]
    try:
        rows = snapshot.rows(name)
    except StorageError as error:
        yield str(error)
        return
    if zlib.crc32(rows.matrix.data) != stored.checksum or not stored.fits(rows, image_ids):
        yield str(stored.damage)
        return
    rebuild = f"Run `cbir rebuild --method {name}`."
    if any(sealed.is_damaged(stored.file(snapshot.directory, kind), stored.generation) for kind in ("faiss", "points")):
        yield f"The FAISS index of '{name}' is damaged, so searches compare every image. {rebuild}"
    elif stored.is_installed and stored.read_settings(snapshot.directory):
        vectors = snapshot.vectors(name)
        if (recall := vectors.sampled_recall()) < vectors.least_sampled_recall():
            yield f"Searches by '{name}' find {recall:.0%} of the nearest images, not {stored.recall:.0%}. {rebuild}"
