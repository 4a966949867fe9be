"""Compares the files that are there with the catalog, in temporary tables so that memory stays bounded."""

import itertools
from collections.abc import Iterator, Sequence

from cbir_faiss.collection.sync.report import SyncReport
from cbir_faiss.describing.pipeline import File
from cbir_faiss.images.formats import PICTURE_SUFFIXES, reads_heic
from cbir_faiss.progress import Progress
from cbir_faiss.sources.listing import FolderListing, Listing
from cbir_faiss.sources.locations import below, is_url, shown, suffix
from cbir_faiss.sources.remote import ObjectListing
from cbir_faiss.store.catalog import Catalog, Span

_CHUNK = 10_000
_TABLES = """
CREATE TEMP TABLE seen (root INTEGER, path BLOB, size INTEGER, stamp TEXT, PRIMARY KEY (root, path)) WITHOUT ROWID;
CREATE TEMP TABLE pending (root, path, size, stamp, id, hash, PRIMARY KEY (root, path)) WITHOUT ROWID;
CREATE TEMP TABLE gone (id INTEGER PRIMARY KEY, size, hash);
PRAGMA temp.cache_size = -64000;
"""


class Survey:
    """Fills `seen` with every file, `pending` with the new and changed ones, and `gone` with missing images."""

    def __init__(self, catalog: Catalog, roots: Sequence[int], report: SyncReport, progress: Progress) -> None:
        self._catalog, self._report = catalog, report
        self.mounts: list[bytes] = []
        catalog.database.executescript(_TABLES)
        locations = catalog.roots()
        excluded = catalog.excluded()
        listed = 0
        for root in roots:
            kind = ObjectListing if is_url(locations[root]) else FolderListing
            listing = kind(locations[root], locations.values(), excluded)
            entries, before = iter(listing), listed
            while chunk := sorted(itertools.islice(entries, _CHUNK)):
                catalog.database.executemany(f"INSERT OR REPLACE INTO seen VALUES ({root}, ?, ?, ?)", chunk)
                listed += len(chunk)
                progress("Listing", listed, None)
            self._compare(root, listing, listed - before)
            self.mounts += [listing.root + path for path in listing.mounts]

    def _compare(self, root: int, listing: Listing, listed: int) -> None:
        execute, value = self._catalog.execute, self._catalog.value
        differing = execute(
            "INSERT INTO pending SELECT root, path, seen.size, seen.stamp, id, hash "
            "FROM seen LEFT JOIN files USING (root, path) "
            "WHERE root = ? AND (files.stamp IS NOT seen.stamp OR files.size != seen.size)",
            (root,),
        ).rowcount
        self._report.unchanged += listed - differing
        present = listed - differing + value("SELECT count(id) FROM pending WHERE root = ?", (root,))
        missing = value("SELECT count(*) FROM files WHERE root = ?", (root,)) - present
        if missing and not present and not self._holds_pictures(root):
            listing.unreadable.setdefault(b"", "it holds no pictures any more")
        offline = self._offline(root, listing)
        reachable = "root = ? AND NOT EXISTS (SELECT 1 FROM offline WHERE path BETWEEN first AND last)"
        execute("CREATE TEMP TABLE offline (first BLOB, last BLOB)")
        self._catalog.database.executemany("INSERT INTO offline VALUES (?, ?)", offline)
        if missing:
            execute(
                "INSERT INTO gone SELECT id, size, hash FROM files "
                f"WHERE NOT EXISTS (SELECT 1 FROM seen WHERE (root, path) = (files.root, files.path)) AND {reachable}",
                (root,),
            )
        retried = "('denied', 'needs-extra')" if reads_heic() else "('denied')"
        execute(
            f"DELETE FROM failures WHERE (kind IN {retried} OR NOT EXISTS (SELECT 1 FROM seen WHERE "
            "(root, path, size, stamp) = (failures.root, failures.path, failures.size, failures.stamp))) "
            f"AND {reachable}",
            (root,),
        )
        execute("DELETE FROM pending WHERE (root, path) IN (SELECT root, path FROM failures WHERE root = ?)", (root,))
        execute("DROP TABLE offline")

    def _holds_pictures(self, root: int) -> bool:
        paths = self._catalog.execute("SELECT path FROM seen WHERE root = ?", (root,))
        try:
            return any(suffix(path) in PICTURE_SUFFIXES for (path,) in paths)
        finally:
            paths.close()

    def _offline(self, root: int, listing: Listing) -> list[tuple[bytes, bytes]]:
        """Reports what could not be listed, and returns the ranges of paths that must not be pruned."""
        for link in listing.dangling:
            if len(self._catalog.ids_in(Span(root, link))) and not self._catalog.value(
                "SELECT 1 FROM files WHERE root = ? AND path = ?", (root, link)
            ):
                listing.unreadable[link] = "the link leads nowhere"
        ranges = []
        for path, reason in sorted(listing.unreadable.items()):
            name = shown(listing.root + path)
            self._report.offline.append(name)
            self._report.warn(
                f"{name} is offline ({reason}), so its photos stay in the index. "
                "If it has moved, run `cbir relocate`; if it is gone for good, `cbir remove`."
            )
            ranges += [(path, path), below(Span(root, path).folder)]
        return ranges

    def files(self, query: str) -> tuple[Iterator[File], int]:
        """The rows of a query, which must not read tables that change meanwhile, and their number."""
        total = self._catalog.value(f"SELECT count(*) FROM ({query})")
        return itertools.starmap(File, self._catalog.execute(query)), total
