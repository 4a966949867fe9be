"""What `cbir info` reports."""

import contextlib
import json
from typing import Any

from cbir_faiss.errors import CbirError
from cbir_faiss.index import cache
from cbir_faiss.sources.locations import shown
from cbir_faiss.store.catalog import FAILED_KINDS, SKIPPED_KINDS
from cbir_faiss.store.database import FORMAT_VERSION
from cbir_faiss.store.reader import Snapshot


def summary(snapshot: Snapshot) -> dict[str, Any]:
    catalog = snapshot.catalog
    kinds = dict(catalog.execute("SELECT kind, count(*) FROM failures GROUP BY kind"))
    size = 0
    for path in snapshot.directory.iterdir():
        with contextlib.suppress(FileNotFoundError):  # a writer may be compacting
            size += path.stat().st_size
    return {
        "path": str(snapshot.directory),
        "format": FORMAT_VERSION,
        "images": catalog.image_count(),
        "failed": sum(kinds.get(kind, 0) for kind in FAILED_KINDS),
        "skipped": sum(kinds.get(kind, 0) for kind in SKIPPED_KINDS),
        "bytes": size,
        "roots": [shown(root) for root in catalog.roots().values()],
        "excluded": [shown(location) for location in catalog.excluded()],
        "methods": list(snapshot.methods),
        "default_method": snapshot.default_method,
        "details": {name: _details(snapshot, name) for name in snapshot.methods},
    }


def _details(snapshot: Snapshot, name: str) -> dict[str, Any]:
    stored, settings, problem = snapshot.methods[name], None, None
    try:
        settings = cache.read_settings(
            stored.file(snapshot.directory, "faiss"), stored.generation, stored.method.metric
        )
        stored.describer()
    except CbirError as error:
        problem = str(error)
    return {
        "images": stored.images,
        "dim": stored.dim,
        "metric": stored.metric,
        "parameters": json.loads(stored.parameters),
        "revision": stored.revision,
        "faiss": settings and settings.factory,
        "recall_target": stored.recall,
        "recall": settings and {str(k): recall for k, recall in settings.recall.items()},
        "problem": problem,
    }
