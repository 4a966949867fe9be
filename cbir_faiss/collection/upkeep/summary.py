"""What `cbir info` reports."""

import contextlib
import json
import os
from typing import Any, NamedTuple

from cbir_faiss.errors import CbirError
from cbir_faiss.sources.locations import is_url, shown
from cbir_faiss.store.catalog import Catalog
from cbir_faiss.store.reader import Snapshot
from cbir_faiss.store.records import FAILED_KINDS, SKIPPED_KINDS


class RootState(NamedTuple):
    path: str
    photos: int
    is_unfinished: bool
    """Whether it has files that no run has got to, because one was stopped or the storage did not deliver them."""
    is_offline: bool
    """Whether it is missing now, or is an empty mount point. Object storage is not asked."""


def root_states(catalog: Catalog) -> list[RootState]:
    states, unfinished = [], catalog.roots.unfinished()
    for root, location in catalog.roots.all().items():
        count = catalog.roots.count(root)
        is_offline = not is_url(location) and _is_offline(shown(location), count)
        states.append(RootState(shown(location), count, root in unfinished, is_offline))
    return states


def _is_offline(path: str, photos: int) -> bool:
    try:
        with os.scandir(path) as entries:
            return bool(photos) and next(entries, None) is None
    except OSError:
        return not os.path.isfile(path)


def summary(snapshot: Snapshot) -> dict[str, Any]:
    catalog = snapshot.catalog
    size = 0
    for path in snapshot.directory.iterdir():
        with contextlib.suppress(FileNotFoundError):  # a writer may be compacting
            size += path.stat().st_size
    return {
        "path": str(snapshot.directory),
        "format": catalog.format,
        "images": catalog.count(),
        "failed": catalog.count_failures(FAILED_KINDS),
        "skipped": catalog.count_failures(SKIPPED_KINDS),
        "without_details": catalog.count_without_details(),
        "bytes": size,
        "roots": [shown(root) for root in catalog.roots.all().values()],
        "unfinished": [shown(catalog.roots.location(root)) for root in sorted(catalog.roots.unfinished())],
        "excluded": [shown(location) for location in catalog.exclusions.all()],
        "held": catalog.count_held(),
        "methods": list(snapshot.methods),
        "default_method": snapshot.default_method,
        "details": {name: _details(snapshot, name) for name in snapshot.methods},
    }


def _details(snapshot: Snapshot, name: str) -> dict[str, Any]:
    stored, settings, problem = snapshot.methods[name], None, None
    images = stored.images
    try:
        images = snapshot.rows(name).live_count
        settings = stored.read_settings(snapshot.directory)
        stored.describer()
    except CbirError as error:
        problem = str(error)
    return {
        "images": images,
        "dim": stored.dim,
        "metric": stored.metric,
        "parameters": json.loads(stored.parameters),
        "revision": stored.revision,
        "faiss": settings and settings.factory,
        "recall_target": stored.recall,
        "recall": settings and {str(k): recall for k, recall in settings.recall.items()},
        "problem": problem,
    }
