"""When most of a folder goes at once, its photos are held for a while: it may be half synced, or on another drive."""

import itertools
import time
from collections import defaultdict

from cbir_faiss.collection.sync.report import SyncReport
from cbir_faiss.sources.locations import enclosing_folders, shown
from cbir_faiss.store.changes import Changes
from cbir_faiss.store.roots import Span
from cbir_faiss.store.writer import Writer

HOLD_DAYS = 30
_FEWEST = 5
"""Fewer photos than this cost nothing to index again."""


def settle_gone(writer: Writer, changes: Changes, report: SyncReport) -> None:
    """Hold or delete each image whose file is gone, and delete those that have been held for long enough."""
    catalog = writer.catalog
    writer.delete(catalog.held_ids(before=time.time() - HOLD_DAYS * 86_400))
    by_folder: dict[Span, list[int]] = defaultdict(list)
    for image_id, root, path in changes.vanished():
        for folder in itertools.islice(enclosing_folders(b"/" + path), 1, None):
            by_folder[Span(root, folder[1:-1])].append(image_id)
    held: set[int] = set()
    for span, ids in sorted(by_folder.items()):  # outermost first
        if len(ids) >= _FEWEST and ids[0] not in held and 2 * len(ids) > (total := catalog.count(span.condition)):
            held.update(ids)
            report.warn(
                f"{len(ids):,} of the {total:,} photos in {shown(catalog.roots.location(span.root) + span.path)} have "
                f"vanished. They are out of the results, and are held for {HOLD_DAYS} days in case they return. "
                "`cbir remove` forgets them now."
            )
    report.note_held(writer.hold(held))
    report.removed += writer.delete(set(changes.gone().tolist()) - held)
