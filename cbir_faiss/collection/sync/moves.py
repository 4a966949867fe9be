"""Recognises moved, renamed and merely touched files by their content hash, so that none is decoded again."""

from collections import defaultdict, deque

from cbir_faiss.collection.sync.report import SyncReport
from cbir_faiss.collection.sync.survey import Survey
from cbir_faiss.describing.jobs import Read, hash_files, is_postponed
from cbir_faiss.describing.pipeline import Pipeline
from cbir_faiss.sources.locations import shown
from cbir_faiss.store.writer import Writer

# Images whose content may no longer be at their path.
_VACATED = (
    "SELECT id, size, hash FROM gone UNION ALL SELECT id, files.size, files.hash FROM pending JOIN files USING (id)"
)
_HASHED = "pending JOIN hashed USING (root, path, size, stamp)"


def follow_moves(writer: Writer, survey: Survey, pipeline: Pipeline, report: SyncReport) -> None:
    """Settle every pending file whose content the catalog knows, then delete the images that are gone."""
    execute = writer.catalog.execute
    # Hashes are committed as they come, so that a killed run does not read those files again.
    execute(
        f"CREATE TEMP TABLE suspects AS SELECT * FROM pending WHERE size IN (SELECT size FROM ({_VACATED})) "
        f"AND (root, path) NOT IN (SELECT root, path FROM {_HASHED})"
    )
    for files, batch in pipeline.run("Comparing", hash_files, *survey.files("SELECT * FROM suspects")):
        for file, outcome in zip(files, batch.outcomes, strict=True):
            if isinstance(outcome, Read):
                execute("INSERT OR REPLACE INTO hashed VALUES (?, ?, ?, ?, ?)", (*file[:4], outcome.hash))
            elif is_postponed(outcome):
                report.postpone(shown(pipeline.location(file)), outcome.reason)

    touched = f"SELECT id, stamp FROM {_HASHED} WHERE hashed.hash = pending.hash"
    report.unchanged += execute(
        f"UPDATE files SET stamp = touched.stamp FROM ({touched}) AS touched WHERE files.id = touched.id"
    ).rowcount
    execute(f"DELETE FROM pending WHERE id IN (SELECT id FROM ({touched}))")
    _move(writer, report)
    if pipeline.gave_up or report.postponed:  # a missing image may be among the files that could not be compared
        execute("DELETE FROM gone WHERE size IN (SELECT size FROM pending)")
        execute(
            "DELETE FROM pending WHERE (root, path) IN (SELECT root, path FROM suspects) AND (root, path) NOT IN "
            "(SELECT root, path FROM hashed)"
        )
    report.removed += writer.delete(writer.catalog.integers("id", "gone"))
    execute("DELETE FROM hashed")
    writer.commit()


def _move(writer: Writer, report: SyncReport) -> None:
    execute, each = writer.catalog.execute, writer.catalog.database.executemany
    vacated: dict[bytes, deque[int]] = defaultdict(deque)
    # A changed file that could not be hashed may still hold its content, so it gives nothing away.
    for image_id, content_hash in execute(
        "SELECT id, hash FROM gone UNION ALL SELECT id, files.hash FROM pending JOIN files USING (id) "
        f"WHERE files.size != pending.size OR id IN (SELECT id FROM {_HASHED})"
    ):
        vacated[content_hash].append(image_id)
    moves, displaced = {}, set()
    for root, path, size, stamp, occupant, content_hash in execute(
        f"SELECT root, path, size, stamp, id, hashed.hash FROM {_HASHED} ORDER BY root, path"
    ):
        if vacated.get(content_hash):
            moves[vacated[content_hash].popleft()] = (root, path, size, stamp)
            displaced.add(occupant)
    if not moves:
        return
    report.moved += len(moves)
    report.removed += writer.delete(displaced - {None} - moves.keys())
    execute("CREATE TEMP TABLE moves (id INTEGER PRIMARY KEY, root, path, size, stamp)")
    each("INSERT INTO moves VALUES (?, ?, ?, ?, ?)", ((image_id, *place) for image_id, place in moves.items()))
    # Files may swap names or shift along a numbering, so all of them leave their paths first.
    execute("UPDATE files SET root = -id WHERE id IN (SELECT id FROM moves)")
    execute(
        "UPDATE files SET (root, path, size, stamp) = (moves.root, moves.path, moves.size, moves.stamp) "
        "FROM moves WHERE files.id = moves.id"
    )
    execute("DELETE FROM gone WHERE id IN (SELECT id FROM moves)")
    execute("DELETE FROM pending WHERE (root, path) IN (SELECT root, path FROM moves)")
    execute("UPDATE pending SET id = NULL, hash = NULL WHERE id IN (SELECT id FROM moves)")
