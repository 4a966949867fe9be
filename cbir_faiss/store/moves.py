"""Settles a run's pending files by their content hashes: which were only touched, and which have moved."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from cbir_faiss.store.changes import FILE_COLUMNS, Changes, Files
from cbir_faiss.store.exclusions import Withheld
from cbir_faiss.store.records import File
from cbir_faiss.store.roots import Span

# Images whose content may no longer be at their path.
_VACATED_SIZES = (
    "SELECT size FROM gone UNION SELECT files.size FROM pending JOIN files USING (id) "
    "UNION SELECT size FROM held JOIN files USING (id)"
)
_HASHED = "pending JOIN hashed USING (root, path, size, stamp)"


class Moves:
    def __init__(self, changes: Changes) -> None:
        self._changes, self._tables = changes, changes.tables

    def suspects(self) -> Files:
        """The pending files that may hold known content, and have no hash yet."""
        return self._changes.choose(
            f"SELECT {FILE_COLUMNS} FROM pending "
            f"WHERE (size IN ({_VACATED_SIZES}) OR EXISTS (SELECT 1 FROM withheld WHERE size = pending.size)) "
            f"AND (root, path) NOT IN (SELECT root, path FROM {_HASHED})"
        )

    def note(self, file: File, content_hash: bytes) -> None:
        """Hashes are committed as they come, so that a killed run does not read those files again."""
        self._tables.insert("hashed", file.columns | {"hash": content_hash}, replace=True)

    def settle_touched(self) -> int:
        touched = f"SELECT id, stamp FROM {_HASHED} WHERE hashed.hash = pending.hash"
        count = self._tables.execute(
            f"UPDATE files SET stamp = touched.stamp FROM ({touched}) AS touched WHERE files.id = touched.id"
        ).rowcount
        self._tables.execute(f"DELETE FROM pending WHERE id IN (SELECT id FROM ({touched}))")
        return count

    def find(self) -> tuple[dict[int, dict[str, Any]], set[int]]:
        """The new place of each image that has moved or returned, and the images that those overwrote."""
        # A changed file that could not be hashed may still hold its content, so it gives nothing away.
        vacated: dict[bytes, dict[int, None]] = defaultdict(dict)
        for image_id, content_hash in self._tables.execute(
            "SELECT id, hash FROM gone UNION ALL SELECT id, files.hash FROM pending JOIN files USING (id) "
            f"WHERE files.size != pending.size OR id IN (SELECT id FROM {_HASHED}) "
            "UNION ALL SELECT id, hash FROM held JOIN files USING (id) WHERE hash IN (SELECT hash FROM hashed)"
        ):
            vacated[content_hash][image_id] = None
        places, displaced = {}, set()
        # Of several held images with one content, each gets its own old place back.
        for place in self._tables.rows(
            "SELECT root, path, size, stamp, id, hashed.hash AS hash, "
            "(SELECT max(id) FROM held WHERE (held.root, held.path) = (pending.root, pending.path)) AS earlier "
            f"FROM {_HASHED} ORDER BY earlier IS NULL, root, path"
        ):
            if waiting := vacated.get(place.pop("hash")):
                image_id = earlier if (earlier := place.pop("earlier")) in waiting else next(iter(waiting))
                del waiting[image_id]
                displaced.add(place.pop("id"))
                places[image_id] = place
        return places, displaced - {None} - places.keys()

    def withheld(self) -> list[tuple[Span, Withheld]]:
        """The pending files that have a removed file's content."""
        rows = self._tables.execute(
            f"SELECT root, path, location, is_unique FROM {_HASHED} "
            "JOIN withheld ON (withheld.size, withheld.hash) = (hashed.size, hashed.hash)"
        )
        return [(Span(root, path), Withheld(location, bool(is_unique))) for root, path, location, is_unique in rows]

    def apply(self, places: Mapping[int, Mapping[str, Any]]) -> int:
        """Returns how many of them were held."""
        execute = self._tables.execute
        execute("CREATE TEMP TABLE moves (id INTEGER PRIMARY KEY, root INTEGER, path BLOB, size INTEGER, stamp TEXT)")
        for image_id, place in places.items():
            self._tables.insert("moves", {"id": image_id, **place})
        # Files may swap names or shift along a numbering, so all of them leave their paths first.
        execute("UPDATE files SET root = -id WHERE id IN (SELECT id FROM moves)")
        execute(
            "UPDATE files SET (root, path, size, stamp) = (moves.root, moves.path, moves.size, moves.stamp) "
            "FROM moves WHERE files.id = moves.id"
        )
        execute("DELETE FROM gone WHERE id IN (SELECT id FROM moves)")
        execute("DELETE FROM pending WHERE (root, path) IN (SELECT root, path FROM moves)")
        execute("UPDATE pending SET id = NULL, hash = NULL WHERE id IN (SELECT id FROM moves)")
        return execute("DELETE FROM held WHERE id IN (SELECT id FROM moves)").rowcount

    def put_off_unhashed(self) -> None:
        """A missing image may be among the suspects that could not be read, so both wait for the next run."""
        self._tables.execute("DELETE FROM gone WHERE size IN (SELECT size FROM pending)")
        self._tables.execute(
            "DELETE FROM pending WHERE (root, path) IN (SELECT root, path FROM chosen) "
            "AND (root, path) NOT IN (SELECT root, path FROM hashed)"
        )

    def forget_hashes(self) -> None:
        self._tables.execute("DELETE FROM hashed")
