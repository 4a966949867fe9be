"""Brings the catalog, descriptors and thumbnails up to date with the files."""

import json
from collections.abc import Sequence
from concurrent.futures import Executor

import numpy as np

from cbir_faiss.collection.roots import make_root, renamed_roots
from cbir_faiss.collection.sync.moves import follow_moves
from cbir_faiss.collection.sync.report import SyncReport
from cbir_faiss.collection.sync.survey import Survey
from cbir_faiss.describing.jobs import POSTPONED, Batch, Read, Unread, describing
from cbir_faiss.describing.pipeline import File, Pipeline
from cbir_faiss.errors import CbirError
from cbir_faiss.methods import Method
from cbir_faiss.progress import Progress
from cbir_faiss.sources.locations import shown
from cbir_faiss.store.catalog import SKIPPED_KINDS
from cbir_faiss.store.writer import Writer


class Sync:
    def __init__(self, writer: Writer, executor: Executor, workers: int, progress: Progress) -> None:
        self._writer, self._catalog = writer, writer.catalog
        self._pipeline = Pipeline(executor, workers, writer.catalog.roots(), progress, writer.commit_if_due)
        self._report = SyncReport()

    def run(self, roots: Sequence[int]) -> SyncReport:
        report = self._report
        survey = Survey(self._catalog, roots, report, self._pipeline.progress)
        follow_moves(self._writer, survey, self._pipeline, report)
        pending, total = survey.files("SELECT * FROM pending")
        # Gaps are found first, so that a method that fails on a new file does not get it twice in one run.
        gaps = self._gaps()
        if total:
            job = describing(self._describers(list(self._writer.methods)))
            for files, batch in self._pipeline.run("Describing", job, pending, total):
                ids = [self._record(file, outcome) for file, outcome in zip(files, batch.outcomes, strict=True)]
                self._store(ids, batch)
        for names, lacking in gaps.items():
            self._complete(survey, names, lacking)
        self._writer.commit()

        if self._pipeline.gave_up:
            report.stopped_early = True
            report.warn("The run stopped early, because no files were coming through. Run it again to go on.")
        for old, new in renamed_roots(self._catalog, roots) if report.added else ():
            report.warn(
                f"{new} holds the photos of {old}, which is offline, so they are in the index twice. "
                "If it is one folder under a new name, run `cbir remove` on the old one."
            )
        report.failures = self._catalog.failures(roots)
        for mount in survey.mounts:  # unplugged, it would look like an emptied sub-folder; a root goes offline
            make_root(self._catalog, mount)
        report.skipped = sum(failure.kind in SKIPPED_KINDS for failure in report.failures)
        report.failed = len(report.failures) - report.skipped
        return report

    def _describers(self, names: Sequence[str]) -> dict[str, Method]:
        methods = {}
        for name in names:
            try:
                methods[name] = self._writer.methods[name].describer()
            except CbirError as error:
                self._report.warn(f"'{name}' keeps its data but describes no more images. {error}")
        return methods

    def _record(self, file: File, outcome: Read | Unread) -> int | None:
        """Put a new or changed file in the catalog. Returns its image's id, if it is one."""
        execute = self._catalog.execute
        if isinstance(outcome, Unread):
            # An indexed photo that is merely locked is not gone.
            if outcome.kind == POSTPONED or (file.id and outcome.kind in ("denied", "needs-extra")):
                self._postpone(file, outcome.reason)
            else:
                self._report.removed += self._writer.delete([file.id] if file.id else [])
                execute("INSERT OR REPLACE INTO failures VALUES (?, ?, ?, ?, ?, ?)", (*file[:4], *outcome))
            return None
        if file.id is None:
            self._report.added += 1
            return execute("INSERT INTO files VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", (*file[:4], *outcome[:3])).lastrowid
        self._report.updated += 1
        self._writer.retire(file.id)
        execute(
            "UPDATE files SET (size, stamp, hash, width, height) = (?, ?, ?, ?, ?) WHERE id = ?",
            (file.size, file.stamp, *outcome[:3], file.id),
        )
        return file.id

    def _postpone(self, file: File, reason: str) -> None:
        self._report.postpone(shown(self._pipeline.location(file)), reason)

    def _store(self, ids: Sequence[int | None], batch: Batch) -> None:
        """Keep the thumbnail and descriptors of each read file that has an id."""
        read = [pair for pair in zip(ids, batch.outcomes, strict=True) if isinstance(pair[1], Read)]
        kept = [(row, image_id, outcome) for row, (image_id, outcome) in enumerate(read) if image_id]
        if not kept:
            return
        rows, image_ids, outcomes = zip(*kept, strict=True)
        self._writer.put_thumbnails((outcome.hash, outcome.thumbnail) for outcome in outcomes)
        for name, descriptors in batch.descriptors.items():
            self._writer.append(name, image_ids, descriptors if len(rows) == len(read) else descriptors[list(rows)])
        for name, message in batch.method_errors.items():
            self._report.warn(f"'{name}' failed, so some images lack it until the next run: {message}")

    def _gaps(self) -> dict[tuple[str, ...], np.ndarray]:
        """Image ids by the methods that they lack. Those that lack only a thumbnail come under no method."""
        writer, images = self._writer, self._catalog.image_count()
        bare = writer.reconcile_thumbnails()
        incomplete = [name for name, stored in writer.methods.items() if stored.images < images]
        names = list(self._describers(incomplete))
        if not names:
            return {(): bare} if len(bare) else {}
        everything = self._catalog.integers("id", "files")
        groups: dict[tuple[str, ...], np.ndarray] = {(): everything}
        for name in names:
            lacking = np.setdiff1d(everything, writer.methods[name].live_ids(writer.directory, self._catalog), True)
            for key, ids in list(groups.items()):
                lacks = np.isin(ids, lacking)
                groups[key], groups[(*key, name)] = ids[~lacks], ids[lacks]
            groups = {key: ids for key, ids in groups.items() if len(ids)}
        groups[()] = np.intersect1d(groups.get((), bare[:0]), bare)
        return groups

    def _complete(self, survey: Survey, names: Sequence[str], ids: np.ndarray) -> None:
        execute = self._catalog.execute
        execute("CREATE TEMP TABLE IF NOT EXISTS incomplete (root, path, size, stamp, id, hash)")
        execute("DELETE FROM incomplete")
        execute(
            "INSERT INTO incomplete SELECT root, path, size, stamp, id, hash "
            "FROM files JOIN seen USING (root, path, size, stamp) WHERE id IN (SELECT value FROM json_each(?)) "
            "AND (root, path) NOT IN (SELECT root, path FROM pending)",
            (json.dumps(ids.tolist()),),
        )
        job = describing(self._describers(names))
        for files, batch in self._pipeline.run("Completing", job, *survey.files("SELECT * FROM incomplete")):
            same: list[int | None] = []
            for file, outcome in zip(files, batch.outcomes, strict=True):
                if isinstance(outcome, Read) and outcome.hash == file.hash:
                    same.append(file.id)
                    self._report.completed += not batch.method_errors
                else:
                    same.append(None)
                    self._postpone(file, outcome.reason if isinstance(outcome, Unread) else "it is being changed")
            self._store(same, batch)
