"""The FAISS index of all photos' keypoints. Like a shortlist it is only a cache, and may lack the newest rows."""

import logging
import threading
from pathlib import Path
from typing import Any

from cbir_faiss.index import Rows, sealed, staleness
from cbir_faiss.matching import feature_index
from cbir_faiss.store.home import file_identity
from cbir_faiss.store.stored_method import StoredMethod

_UNCOVERED_SHARE = 0.01


def is_stale(directory: Path, stored: StoredMethod) -> bool:
    if (settings := sealed.read_settings(stored.file(directory, "points"), stored.generation)) is None:
        return stored.images > 0
    most = min(staleness.UNCOVERED_ROWS, _UNCOVERED_SHARE * stored.row_count)
    return not 0 <= stored.row_count - settings["covered"] <= most


def build(directory: Path, stored: StoredMethod, rows: Rows, *, afresh: bool) -> None:
    path = stored.file(directory, "points")
    sealed.write(path, stored.generation, _covering(rows, None if afresh else sealed.read(path, stored.generation)))


def _covering(rows: Rows, known: sealed.Contents | None) -> sealed.Contents:
    index, settings = known[:2] if known else (None, {})
    # More covered rows than there are means that the rows were restored from a backup.
    if not known or settings["covered"] > len(rows) or staleness.has_outgrown(settings["trained_at"], rows.live_count):
        index = feature_index.trained(rows.matrix, rows.everything.numbers)
        settings = {"covered": 0, "trained_at": rows.live_count}
    feature_index.add(index, rows.matrix, settings["covered"])
    return sealed.Contents(index, settings | {"covered": len(rows)}, {})


class Points:
    """A reader's view of the file, which is read again only when it has been replaced."""

    def __init__(self, directory: Path) -> None:
        self._directory, self._lock = directory, threading.Lock()
        self._key: object = None
        self._stored: sealed.Contents | None = None
        self._newest: tuple[int, Any] = (0, None)

    def indexes(self, stored: StoredMethod, rows: Rows) -> list[Any]:
        """Between them they hold all these rows, and maybe later ones."""
        path = stored.file(self._directory, "points")
        key = stored.generation, file_identity(path)
        with self._lock:
            if key != self._key or self._stored is None:
                self._stored, self._newest = None, (0, None)  # free the old one first
                if (found := sealed.read(path, stored.generation)) is None:
                    logging.getLogger(__name__).warning("The keypoints have no FAISS index. `cbir index` builds it.")
                self._stored, self._key = found or _covering(rows, None), key
            index, covered = self._stored.faiss_index, self._stored.settings["covered"]
            if covered >= len(rows):
                return [index]
            if self._newest[0] < len(rows):
                feature_index.add(newest := feature_index.trained_like(index), rows.matrix, covered)
                self._newest = len(rows), newest
            return [index, self._newest[1]]
