"""Keeps each method's FAISS cache in step with its rows."""

import time

from cbir_faiss.index import EXACT_BELOW, UNCOVERED_ROWS, MetricIndex, Shortlist, cache
from cbir_faiss.progress import Progress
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
        known = cache.read(stored.file(writer.directory, "faiss"), stored.generation, stored.method.metric)
        # One that covers rows that we lack is from before the catalog was restored from a backup.
        _build(writer, stored, known if known and known.settings.covered <= stored.row_count else None)
        progress("Building FAISS indexes", done + 1, len(stale))
    return time.perf_counter() - started


def rebuild(writer: Writer, name: str, factory: str | None, recall: float | None) -> None:
    if factory is not None:
        writer.change_method(name, factory=None if factory == "auto" else factory)
    if recall is not None:
        writer.change_method(name, recall=recall)
    _build(writer, writer.methods[name], None)
    writer.commit()  # only now, so that a factory that FAISS refuses is not remembered


def _is_stale(writer: Writer, stored: StoredMethod) -> bool:
    path = stored.file(writer.directory, "faiss")
    if not path.exists():
        return stored.images >= EXACT_BELOW
    settings = cache.read_settings(path, stored.generation, stored.method.metric)
    return settings is None or not 0 <= stored.row_count - settings.covered <= UNCOVERED_ROWS


def _build(writer: Writer, stored: StoredMethod, known: Shortlist | None) -> None:
    directory = writer.directory
    index = MetricIndex.over(
        stored.method.metric,
        stored.descriptors(directory),
        stored.ids(directory),
        stored.dead_rows(writer.catalog),
        known,
        factory=stored.factory,
        recall=stored.recall,
    )
    index.build()
    if index.shortlist:
        cache.write(stored.file(directory, "faiss"), stored.generation, index.shortlist)
    else:
        stored.file(directory, "faiss").unlink(missing_ok=True)
