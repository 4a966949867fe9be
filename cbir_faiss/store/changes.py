"""One run's comparison of listings with the catalog, in temporary tables so that memory stays bounded.

`seen` holds every listed file, `pending` the new and changed ones, and `gone` the images whose files are missing.
"""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from cbir_faiss.images import details
from cbir_faiss.images.formats import reader_version
from cbir_faiss.sources.listing import Entry
from cbir_faiss.sources.locations import below
from cbir_faiss.store.catalog import Catalog
from cbir_faiss.store.conditions import Condition, one_of
from cbir_faiss.store.records import File
from cbir_faiss.store.roots import Span
from cbir_faiss.store.tables import Values

_TABLES = """
CREATE TEMP TABLE seen (root INTEGER, path BLOB, size INTEGER, stamp TEXT, PRIMARY KEY (root, path)) WITHOUT ROWID;
CREATE TEMP TABLE pending (
    root INTEGER, path BLOB, size INTEGER, stamp TEXT, id INTEGER, hash BLOB, PRIMARY KEY (root, path)
) WITHOUT ROWID;
CREATE TEMP TABLE gone (id INTEGER PRIMARY KEY, size, hash, is_alias DEFAULT 0);
CREATE TEMP TABLE offline (first BLOB, last BLOB);
CREATE TEMP TABLE chosen (root, path, size, stamp, id, hash);
PRAGMA temp.cache_size = -64000;
"""
FILE_COLUMNS = "root, path, size, stamp, id, hash"


class Files(NamedTuple):
    files: Iterator[File]
    total: int


class Comparison(NamedTuple):
    unchanged: int
    present: int
    """Images whose paths were listed, changed or not."""
    missing: int


class Changes:
    def __init__(self, catalog: Catalog) -> None:
        self.tables, self._roots = catalog.tables, catalog.roots
        self.tables.connection.executescript(_TABLES)

    def see(self, root: int, entries: Iterable[Entry]) -> None:
        self.tables.each(f"REPLACE INTO seen (root, path, size, stamp) VALUES ({root}, ?, ?, ?)", entries)

    def forget_seen(self) -> None:
        self.tables.execute("DELETE FROM seen")

    def has_seen(self, root: int, is_wanted: Callable[[bytes], bool]) -> bool:
        with contextlib.closing(self.tables.execute("SELECT path FROM seen WHERE root = ?", (root,))) as paths:
            return any(is_wanted(path) for (path,) in paths)

    def compare(self, root: int, listed: int) -> Comparison:
        """Note the new and changed files among the `listed` ones of a root."""
        differing = self.tables.execute(
            f"INSERT INTO pending ({FILE_COLUMNS}) SELECT root, path, seen.size, seen.stamp, id, hash "
            "FROM seen LEFT JOIN files USING (root, path) "
            "WHERE root = ? AND (files.stamp IS NOT seen.stamp OR files.size != seen.size)",
            (root,),
        ).rowcount
        present = listed - differing + self.tables.value("SELECT count(id) FROM pending WHERE root = ?", (root,))
        known = self.tables.value("SELECT count(*) FROM files WHERE root = ?", (root,))
        return Comparison(listed - differing, present, known - present)

    def settle(self, root: int, offline: Iterable[bytes], has_missing: bool) -> None:
        """Note the missing images, and the failures that are worth another try, except at or below `offline` paths."""
        execute = self.tables.execute
        execute("DELETE FROM offline")
        for path in offline:
            self.tables.each(
                "INSERT INTO offline (first, last) VALUES (?, ?)", [(path, path), below(Span(root, path).folder)]
            )
        reachable = "root = :root AND NOT EXISTS (SELECT 1 FROM offline WHERE path BETWEEN first AND last)"
        if has_missing:
            execute(
                "INSERT INTO gone (id, size, hash) SELECT id, size, hash FROM files "
                f"WHERE NOT EXISTS (SELECT 1 FROM seen WHERE (root, path) = (files.root, files.path)) AND {reachable}",
                {"root": root},
            )
        execute(
            "DELETE FROM failures WHERE (kind = 'denied' OR reader != :reader OR NOT EXISTS (SELECT 1 FROM seen WHERE "
            "(root, path, size, stamp) = (failures.root, failures.path, failures.size, failures.stamp))) "
            f"AND {reachable}",
            {"root": root, "reader": reader_version()},
        )
        execute(
            "DELETE FROM pending WHERE root = :root AND path IN (SELECT path FROM failures WHERE root = :root)",
            {"root": root},
        )

    def note_aliases(self, spans: Iterable[Span]) -> None:
        """What is gone from these places is only indexed under another path."""
        for sql, values in (span.condition for span in spans):
            self.tables.execute(f"UPDATE gone SET is_alias = 1 WHERE id IN (SELECT id FROM files WHERE {sql})", values)

    def gone(self) -> np.ndarray:
        return self.tables.integers("SELECT id FROM gone")

    def vanished(self) -> Iterator[tuple[int, int, bytes]]:
        """The id, root and path of each image whose file is nowhere."""
        return self.tables.execute("SELECT id, root, path FROM gone CROSS JOIN files USING (id) WHERE NOT is_alias")

    def listed_ids(self) -> np.ndarray:
        return self.tables.integers("SELECT id FROM files CROSS JOIN seen USING (root, path)")

    def current(self) -> Files:
        """Every image whose file was listed as the catalog now has it."""
        return self.choose(f"SELECT {FILE_COLUMNS} FROM files CROSS JOIN seen USING (root, path, size, stamp)")

    def leave_out(self, span: Span) -> None:
        self.tables.execute(f"DELETE FROM pending WHERE {span.condition.sql}", span.condition.values)

    def pending(self) -> Files:
        return self._files("pending")

    def roots_with_pending(self) -> list[int]:
        return self.tables.integers("SELECT DISTINCT root FROM pending").tolist()

    def note_pending(self, file: File) -> None:
        self.tables.insert("pending", file.columns | {"id": file.id, "hash": file.hash})

    def forget_pending(self) -> None:
        self.tables.execute("DELETE FROM pending")

    def unchanged(self, ids: np.ndarray) -> Files:
        """Those of these images whose files were listed as the catalog has them."""
        return self._unchanged(one_of("id", ids.tolist()))

    def without_details(self) -> Files:
        return self._unchanged(Condition("details_version < ?", (details.VERSION,)))

    def _unchanged(self, wanted: Condition) -> Files:
        return self.choose(
            f"SELECT {FILE_COLUMNS} FROM files CROSS JOIN seen USING (root, path, size, stamp) WHERE {wanted.sql} "
            "AND NOT EXISTS (SELECT 1 FROM pending WHERE (root, path) = (files.root, files.path))",
            wanted.values,
        )

    def choose(self, query: str, values: Values = ()) -> Files:
        """The files of a query, copied aside so that its tables may change while they are read."""
        self.tables.execute("DELETE FROM chosen")
        self.tables.execute(f"INSERT INTO chosen ({FILE_COLUMNS}) {query}", values)
        return self._files("chosen")

    def _files(self, table: str) -> Files:
        roots, rows = self._roots.all(), self.tables.rows(f"SELECT {FILE_COLUMNS} FROM {table}")
        files = (File(location=(roots[row["root"]] + row["path"]).removesuffix(b"/"), **row) for row in rows)
        return Files(files, self.tables.value(f"SELECT count(*) FROM {table}"))
