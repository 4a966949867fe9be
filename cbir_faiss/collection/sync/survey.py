"""Lists the roots, and tells what is gone from what is only offline."""

import itertools
from collections.abc import Sequence

from cbir_faiss.collection.sync.report import SyncReport
from cbir_faiss.images.formats import PICTURE_SUFFIXES
from cbir_faiss.progress import Progress
from cbir_faiss.sources.listing import FolderListing, Listing
from cbir_faiss.sources.locations import is_url, shown, suffix
from cbir_faiss.sources.remote import ObjectListing
from cbir_faiss.store.changes import Changes
from cbir_faiss.store.roots import Roots, Span

_CHUNK = 10_000


def survey(
    roots: Roots, chosen: Sequence[int], changes: Changes, report: SyncReport, progress: Progress
) -> list[bytes]:
    """Fills `changes`. Returns the drives that are mounted inside the `chosen` roots."""
    locations, excluded = roots.all(), roots.excluded()
    mounts, listed = [], 0
    for root in chosen:
        kind = ObjectListing if is_url(locations[root]) else FolderListing
        listing = kind(locations[root], locations.values(), excluded)
        entries, before = iter(listing), listed
        while chunk := sorted(itertools.islice(entries, _CHUNK)):
            changes.see(root, chunk)
            listed += len(chunk)
            progress("Listing", listed, None)
        found = changes.compare(root, listed - before)
        report.unchanged += found.unchanged
        if found.missing and not found.present and not changes.has_seen(root, _is_named_as_picture):
            listing.unreadable.setdefault(b"", "it holds no pictures any more")
        for link in listing.dangling:
            if roots.has_photos_below(Span(root, link)):
                listing.unreadable[link] = "the link leads nowhere"
        _report_offline(listing, report)
        changes.settle(root, listing.unreadable, bool(found.missing))
        mounts += [listing.root + path for path in listing.mounts]
    return mounts


def _is_named_as_picture(path: bytes) -> bool:
    return suffix(path) in PICTURE_SUFFIXES


def _report_offline(listing: Listing, report: SyncReport) -> None:
    for path, reason in sorted(listing.unreadable.items()):
        name = shown(listing.root + path)
        report.offline.append(name)
        report.warn(
            f"{name} is offline ({reason}), so its photos stay in the index. "
            "If it has moved, run `cbir relocate`; if it is gone for good, `cbir remove`."
        )
