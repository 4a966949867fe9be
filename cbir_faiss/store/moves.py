"""Settles a run's pending files by their content hashes: which were only touched, and which have moved."""

from collections import defaultdict, deque
from collections.abc import Mapping
from typing import Any

from cbir_faiss.store.changes import FILE_COLUMNS, Changes, Files
from cbir_faiss.store.records import File

# Images whose content may no longer be at their path.
_VACATED_SIZES = "SELECT size FROM gone UNION SELECT files.size FROM pending JOIN files USING (id)"
_HASHED = "pending JOIN hashed USING (root, path, size, stamp)"


class Moves:
    def __init__(self, changes: Changes) -> None:
        self._changes, self._tables = changes, changes.tables

    def suspects(self) -> Files:
        """The pending files that may hold known content, and have no hash yet."""
        return self._changes.choose(
            f"SELECT {FILE_COLUMNS} FROM pending WHERE size IN ({_VACATED_SIZES}) "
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
        """The new place of each image that has moved, and the images that those overwrote."""
        vacated: dict[bytes, deque[int]] = defaultdict(deque)
        # A changed file that could not be hashed may still hold its content, so it gives nothing away.
        for image_id, content_hash in self._tables.execute(
            "SELECT id, hash FROM gone UNION ALL SELECT id, files.hash FROM pending JOIN files USING (id) "
            f"WHERE files.size != pending.size OR id IN (SELECT id FROM {_HASHED})"
        ):
            vacated[content_hash].append(image_id)
        places, displaced = {}, set()
        for place in self._tables.rows(
            f"SELECT root, path, size, stamp, id, hashed.hash AS hash FROM {_HASHED} ORDER BY root, path"
        ):
            if waiting := vacated.get(place.pop("hash")):
                displaced.add(place.pop("id"))
                places[waiting.popleft()] = place
        return places, displaced - {None} - places.keys()

    def apply(self, places: Mapping[int, Mapping[str, Any]]) -> None:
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

    def put_off_unhashed(self) -> None:
        """A missing image may be among the suspects that could not be read, so both wait for the next run."""
        self._tables.execute("DELETE FROM gone WHERE size IN (SELECT size FROM pending)")
        self._tables.execute(
            "DELETE FROM pending WHERE (root, path) IN (SELECT root, path FROM chosen) "
            "AND (root, path) NOT IN (SELECT root, path FROM hashed)"
        )

    def forget_hashes(self) -> None:
        self._tables.execute("DELETE FROM hashed")
