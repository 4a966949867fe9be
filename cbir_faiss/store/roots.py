"""The indexed folders, and the paths removed from them. A file belongs to the innermost root that holds it."""

import os
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from cbir_faiss.errors import InvalidInputError
from cbir_faiss.sources.locations import PathLike, below, enclosing_folders, is_url, shown, spellings
from cbir_faiss.store.conditions import Condition
from cbir_faiss.store.tables import Tables

NOWHERE = 0
"""The root of a held image in `files`. Its last place is in `held`."""
GIVEN = 2**62
"""The root of an image that was put in under a key. It has no folder, so no refresh looks at it."""
_NOTES = ("failures", "links")
_PATH_TABLES = ("files", "held", *_NOTES)


class Span(NamedTuple):
    """A file or folder within one root."""

    root: int
    path: bytes = b""
    """Relative to the root, without a closing `/`. Empty for the whole root."""

    @property
    def folder(self) -> bytes:
        return self.path + b"/" if self.path else b""

    @property
    def condition(self) -> Condition:
        """The rows at or below this path."""
        first, last = below(self.folder)
        return Condition(
            "root = ? AND path BETWEEN ? AND ? AND (path = ? OR path >= ?)",
            (self.root, self.path, last, self.path, first),
        )


class Roots:
    def __init__(self, tables: Tables) -> None:
        self._tables = tables

    def all(self) -> dict[int, bytes]:
        """Locations by id, in order."""
        return dict(self._tables.execute("SELECT id, location FROM roots ORDER BY location"))

    def __len__(self) -> int:
        return self._tables.value("SELECT count(*) FROM roots")

    def unfinished(self) -> set[int]:
        """Those with files that no run has got to yet."""
        return set(self._tables.integers("SELECT id FROM roots WHERE is_unfinished").tolist())

    def mark_unfinished(self, roots: Iterable[int], is_unfinished: bool = True) -> None:
        known = self.unfinished()
        for root in set(roots) - known if is_unfinished else set(roots) & known:
            self._tables.execute("UPDATE roots SET is_unfinished = ? WHERE id = ?", (is_unfinished, root))

    def count(self, root: int) -> int:
        return self._tables.value("SELECT count(*) FROM files WHERE root = ?", (root,))

    def location(self, root: int) -> bytes:
        return self._tables.value("SELECT location FROM roots WHERE id = ?", (root,))

    def enclosing(self, location: bytes) -> Span | None:
        """`location` within the innermost root that holds it, or is it."""
        for folder in enclosing_folders(location):
            if root := self._tables.value("SELECT id FROM roots WHERE location = ?", (folder,)):
                return Span(root, location[len(folder) :])
        return None

    def spans(self, location: bytes) -> list[Span]:
        """Everything at or below `location`: part of the root around it, then whole roots under it."""
        inside = "SELECT id FROM roots WHERE location BETWEEN ? AND ? ORDER BY location"
        spans = [Span(root) for (root,) in self._tables.execute(inside, below(location + b"/"))]
        around = self.enclosing(location)
        return [around, *spans] if around and around.path else spans

    def ids_in(self, span: Span, table: str = "files") -> np.ndarray:
        return self._tables.integers(f"SELECT id FROM {table} WHERE {span.condition.sql}", span.condition.values)

    def has_photos(self, span: Span, table: str = "files") -> bool:
        return bool(self._tables.value(f"SELECT 1 FROM {table} WHERE {span.condition.sql}", span.condition.values))

    def has_photos_below(self, span: Span) -> bool:
        """Like `has_photos`, but for a folder only."""
        inside = "SELECT 1 FROM files WHERE root = ? AND path BETWEEN ? AND ?"
        return bool(self._tables.value(inside, (span.root, *below(span.folder))))

    def known_spelling(self, path: PathLike) -> bytes | None:
        """The spelling of a user's path that lies in a root or above one, if any does."""
        return next((location for location in spellings(path) if self.spans(location)), None)

    def known_location(self, path: PathLike) -> bytes:
        """A user's path within the index's folders. It must be on the disk, in the index, or both."""
        location = self.known_spelling(path)
        if location is None:
            raise InvalidInputError(f"{os.fspath(path)} is in none of the index's folders. `cbir info` lists them.")
        spans = self.spans(location)
        is_known = any(not span.path or self.has_photos(span) or self.has_photos(span, "held") for span in spans)
        if not (is_known or is_url(location) or os.path.lexists(location)):
            raise InvalidInputError(f"The index has nothing at {shown(location)}. Check the path's spelling.")
        return location

    def make(self, location: bytes) -> int:
        """A new root, which takes over what the one around it has there."""
        around = self.enclosing(location)
        root = self._tables.insert("roots", {"location": location + b"/"})
        if around:
            self.rehome(around, Span(root))
        return root

    def forget(self, span: Span) -> None:
        """Drop what is known of a span beside its images, and the root itself if the span is all of it."""
        for table in _NOTES:
            self._tables.execute(f"DELETE FROM {table} WHERE {span.condition.sql}", span.condition.values)
        self._tables.execute("DELETE FROM hashed")
        if not span.path:
            self._tables.execute("DELETE FROM roots WHERE id = ?", (span.root,))

    def rehome(self, old: Span, new: Span) -> None:
        """What finds its new place taken stays behind."""
        for table in _PATH_TABLES:
            self._tables.execute(
                f"UPDATE OR IGNORE {table} SET root = ?, path = CAST(? || substr(path, ?) AS BLOB) "
                f"WHERE {old.condition.sql}",
                (new.root, new.folder, len(old.folder) + 1, *old.condition.values),
            )

    def absorb(self, file_root: int, place: Span) -> None:
        """Move a root that is one file to its place in a folder's."""
        for table in _PATH_TABLES:
            self._tables.execute(f"UPDATE OR IGNORE {table} SET root = ?, path = ? WHERE root = ?", (*place, file_root))
        self.forget(Span(file_root))

    def twins(self) -> list[tuple[bytes, int]]:
        """Each root's location with any other root that has the same first file."""
        return self._tables.execute(
            "SELECT location, other.root FROM roots "
            "CROSS JOIN files ON files.id = (SELECT id FROM files WHERE root = roots.id ORDER BY path LIMIT 1) "
            "CROSS JOIN files AS other ON (other.hash, other.path) = (files.hash, files.path) "
            "AND other.root != files.root"
        ).fetchall()

    def links(self) -> list[bytes]:
        """Those that the last look at each root followed."""
        rows = self._tables.execute("SELECT location, path FROM links JOIN roots ON roots.id = root")
        return [location + path for location, path in rows]

    def put_links(self, root: int, paths: Iterable[bytes]) -> None:
        known = {path for (path,) in self._tables.execute("SELECT path FROM links WHERE root = ?", (root,))}
        self._tables.each(f"DELETE FROM links WHERE root = {root} AND path = ?", zip(known - (wanted := set(paths))))
        self._tables.each(f"INSERT INTO links (root, path) VALUES ({root}, ?)", zip(wanted - known))
