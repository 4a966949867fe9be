"""The paths that were removed from the roots, and enough about their files to know them after a move."""

from typing import NamedTuple

from cbir_faiss.sources.locations import below
from cbir_faiss.store.conditions import Condition
from cbir_faiss.store.roots import Span
from cbir_faiss.store.tables import Tables


class Withheld(NamedTuple):
    """A file that was removed from the index."""

    location: bytes
    is_unique: bool
    """Whether no photo that stayed had its content."""


def at_or_below(location: bytes) -> Condition:
    return Condition("(location = ? OR location BETWEEN ? AND ?)", (location, *below(location + b"/")))


class Exclusions:
    def __init__(self, tables: Tables) -> None:
        self._tables = tables

    def all(self) -> dict[bytes, str | None]:
        """Each with its inode number, where that has been noted."""
        return dict(self._tables.execute("SELECT location, inode FROM excluded"))

    def add(self, location: bytes, inode: str | None = None) -> None:
        """That covers earlier exclusions below it."""
        sql, values = at_or_below(location)
        self._tables.execute(f"DELETE FROM excluded WHERE {sql}", values)
        self._tables.insert("excluded", {"location": location, "inode": inode})

    def note_inode(self, location: bytes, inode: str) -> None:
        self._tables.execute("UPDATE excluded SET inode = ? WHERE location = ?", (inode, location))

    def is_excluded(self, location: bytes) -> bool:
        return bool(self._tables.value("SELECT 1 FROM excluded WHERE location = ?", (location,)))

    def clear(self, location: bytes) -> None:
        """Forget every removal at or below `location`."""
        sql, values = at_or_below(location)
        for table in ("excluded", "withheld"):
            self._tables.execute(f"DELETE FROM {table} WHERE {sql}", values)

    def move(self, source: bytes, target: bytes) -> None:
        sql, values = at_or_below(source)
        for table in ("excluded", "withheld"):
            self._tables.execute(
                f"UPDATE OR REPLACE {table} SET location = CAST(? || substr(location, ?) AS BLOB) WHERE {sql}",
                (target, len(source) + 1, *values),
            )

    def withhold_span(self, root_location: bytes, span: Span) -> None:
        """Remember the content of a span's images. Call `mark_unique` once they are deleted."""
        for table in ("files", "held"):
            self._tables.execute(
                "REPLACE INTO withheld (location, size, hash, is_unique) "
                "SELECT CAST(? || placed.path AS BLOB), size, hash, 0 "
                f"FROM (SELECT id, path FROM {table} WHERE {span.condition.sql}) AS placed JOIN files USING (id)",
                (root_location, *span.condition.values),
            )

    def withhold(self, location: bytes, size: int, content_hash: bytes) -> None:
        row = {"location": location, "size": size, "hash": content_hash, "is_unique": 0}
        self._tables.insert("withheld", row, replace=True)

    def mark_unique(self, location: bytes) -> None:
        sql, values = at_or_below(location)
        unique = "NOT EXISTS (SELECT 1 FROM files WHERE files.hash = withheld.hash)"
        self._tables.execute(f"UPDATE withheld SET is_unique = {unique} WHERE {sql}", values)
