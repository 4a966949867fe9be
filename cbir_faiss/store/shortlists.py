"""Keeps each method's FAISS cache in step with its rows."""

import time

from cbir_faiss.index import Shortlist, cache, staleness
from cbir_faiss.methods.registry import KEYPOINT_METHOD
from cbir_faiss.progress import Progress, no_progress
from cbir_faiss.store.stored_method import StoredMethod
from cbir_faiss.store.writer import Writer


def update(writer: Writer, progress: Progress) -> float:
    """Extend, retrain or replace the caches that need it. Returns the seconds that it took."""
    writer.commit()
    writer.compact()
    stale = [stored for stored in writer.methods.values() if stored.is_installed and _is_stale(writer, stored)]
    started = time.perf_counter()
    for done, stored in enumerate(stale):
        progress("Building FAISS indexes", done, len(stale))
        _build(writer, stored, stored.read_shortlist(writer.directory))
        progress("Building FAISS indexes", done + 1, len(stale))
    if KEYPOINT_METHOD in writer.methods:
        _update_points(writer, progress, afresh=False)
    return time.perf_counter() - started


def rebuild(writer: Writer, name: str, factory: str | None, recall: float | None) -> None:
    if factory is not None:
        writer.change_method(name, factory=None if factory == "auto" else factory)
    if recall is not None:
        writer.change_method(name, recall=staleness.checked_recall(recall))
    _build(writer, writer.methods[name], None)
    if name == KEYPOINT_METHOD:
        _update_points(writer, no_progress, afresh=True)
    writer.commit()  # only now, so that a factory that FAISS refuses is not remembered


def _update_points(writer: Writer, progress: Progress, *, afresh: bool) -> None:
    from cbir_faiss.store import points

    stored = writer.methods[KEYPOINT_METHOD]
    if afresh or points.is_stale(writer.directory, stored):
        progress("Indexing keypoints", 0, None)
        points.build(writer.directory, stored, writer.rows(stored.name), afresh=afresh)


def _is_stale(writer: Writer, stored: StoredMethod) -> bool:
    settings = stored.read_settings(writer.directory)
    is_unusable = settings is None and stored.file(writer.directory, "faiss").exists()
    return is_unusable or staleness.is_stale(settings, stored.row_count, stored.images, stored.factory)


def _build(writer: Writer, stored: StoredMethod, known: Shortlist | None) -> None:
    from cbir_faiss.index.building import brought_up_to_date

    path, rows = stored.file(writer.directory, "faiss"), writer.rows(stored.name)
    if shortlist := brought_up_to_date(known, stored.method.metric, rows, stored.factory, stored.recall):
        cache.write(path, stored.generation, shortlist)
    else:
        path.unlink(missing_ok=True)
