"""Recognises moved, renamed and merely touched files by their content hash, so that none is decoded again."""

from cbir_faiss.collection.sync.removed import keep_out
from cbir_faiss.collection.sync.report import SyncReport
from cbir_faiss.collection.sync.vanishing import settle_gone
from cbir_faiss.describing.jobs import Read, hash_files, is_postponed
from cbir_faiss.describing.pipeline import Pipeline
from cbir_faiss.store.changes import Changes
from cbir_faiss.store.moves import Moves
from cbir_faiss.store.writer import Writer


def follow_moves(writer: Writer, changes: Changes, pipeline: Pipeline, report: SyncReport) -> None:
    """Settle every pending file whose content the catalog knows, then delete the images that are gone."""
    moves = Moves(changes)
    for files, batch in pipeline.run("Comparing", hash_files, *moves.suspects()):
        for file, outcome in zip(files, batch.outcomes, strict=True):
            if isinstance(outcome, Read):
                moves.note(file, outcome.hash)
            elif is_postponed(outcome):
                report.postpone(file, outcome.reason)
    report.unchanged += moves.settle_touched()
    places, overwritten = moves.find()
    report.removed += writer.delete(overwritten)
    report.returned += moves.apply(places)
    report.moved += len(places) - report.returned
    if pipeline.gave_up or report.postponed:
        moves.put_off_unhashed()
    keep_out(writer, changes, moves.withheld(), report)
    settle_gone(writer, changes, report)
    moves.forget_hashes()
    writer.commit()
