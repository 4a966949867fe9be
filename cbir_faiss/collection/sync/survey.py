"""Lists the roots, and tells what is gone from what is only offline."""

import itertools
from collections.abc import Collection

from cbir_faiss.collection.sync.report import SyncReport
from cbir_faiss.images.formats import PICTURE_SUFFIXES
from cbir_faiss.progress import Progress
from cbir_faiss.sources.listing import FolderListing, Listing
from cbir_faiss.sources.locations import is_url, shown, suffix
from cbir_faiss.sources.remote import ObjectListing
from cbir_faiss.sources.territory import Territory
from cbir_faiss.store.catalog import Catalog
from cbir_faiss.store.changes import Changes
from cbir_faiss.store.roots import Span

_CHUNK = 10_000


def survey(
    catalog: Catalog, chosen: Collection[int], changes: Changes, report: SyncReport, progress: Progress
) -> tuple[set[int], list[bytes]]:
    """Fills `changes`. Returns the roots that it looked at, and the drives that are mounted inside them."""
    roots = catalog.roots
    listings = _list(catalog, set(chosen), changes, progress)
    for root, (listing, listed) in listings.items():
        found = changes.compare(root, listed)
        report.unchanged += found.unchanged
        is_emptied = found.missing and not found.present and not changes.has_seen(root, _is_named_as_picture)
        if is_emptied and not any(roots.has_photos(Span(root, alias)) for alias in listing.aliases):
            listing.unreadable.setdefault(b"", "it holds no pictures any more")
        for link in listing.dangling:
            if roots.has_photos_below(Span(root, link)):
                listing.unreadable[link] = "the link leads nowhere"
        _report_offline(listing, report)
        report.passed_over += sorted(shown(listing.root + path) for path in listing.housekeeping)
        changes.settle(root, listing.unreadable, bool(found.missing))
        changes.note_aliases(Span(root, alias) for alias in listing.aliases)
    return set(listings), [listing.root + path for listing, _ in listings.values() for path in listing.mounts]


def _list(catalog: Catalog, chosen: set[int], changes: Changes, progress: Progress) -> dict[int, tuple[Listing, int]]:
    """Each listing with its number of files. A new link can take over from a known one, and then it lists again."""
    roots, listings = catalog.roots, dict[int, tuple[Listing, int]]()
    locations = roots.all()
    for _ in range(2):
        territory = Territory(locations.values(), catalog.exclusions.all(), links := roots.links())
        # Photos pass from one way to the other only in a run that sees both.
        ways = ({span.root for span in map(roots.enclosing, pair) if span} for pair in territory.displaced.items())
        affected = [both for both in ways if both & chosen]
        if listings and not affected:
            break
        changes.forget_seen()
        total = 0
        for root in sorted(chosen := chosen.union(*affected)):
            listing = (ObjectListing if is_url(locations[root]) else FolderListing)(locations[root], territory)
            entries, before = iter(listing), total
            while chunk := sorted(itertools.islice(entries, _CHUNK)):
                changes.see(root, chunk)
                total += len(chunk)
                progress("Listing", total, None)
            listings[root] = listing, total - before
            if b"" not in listing.unreadable:
                roots.put_links(root, listing.links + listing.dangling)
        if roots.links() == links:
            break
    return listings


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
