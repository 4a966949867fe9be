"""Brings the catalog, descriptors and thumbnails up to date with the files."""

from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import Executor

import numpy as np

from cbir_faiss.collection.sync.folders import renamed_roots
from cbir_faiss.collection.sync.given import complete_given
from cbir_faiss.collection.sync.moves import follow_moves
from cbir_faiss.collection.sync.redo import Redo
from cbir_faiss.collection.sync.removed import note_witnesses
from cbir_faiss.collection.sync.report import SyncReport
from cbir_faiss.collection.sync.survey import survey
from cbir_faiss.describing.jobs import OUTDATED, POSTPONED, UNHASHED, Batch, Read, Unread, describing, read_headers
from cbir_faiss.describing.pipeline import Pipeline
from cbir_faiss.errors import CbirError
from cbir_faiss.methods import Method
from cbir_faiss.progress import Progress
from cbir_faiss.sources.locations import spellings
from cbir_faiss.store import shortlists
from cbir_faiss.store.changes import Changes
from cbir_faiss.store.records import File
from cbir_faiss.store.stored_method import StoredMethod
from cbir_faiss.store.writer import Writer

LONG_RUN = 300
"""From so many new files on, it is worth decoding them twice to have the quick methods searchable early."""


class Sync:
    def __init__(
        self,
        writer: Writer,
        executor: Executor,
        workers: int,
        progress: Progress,
        replacements: Mapping[str, StoredMethod],
    ) -> None:
        self._writer, self._catalog = writer, writer.catalog
        self._pipeline = Pipeline(executor, workers, progress, writer.commit_if_due)
        self._changes = Changes(writer.catalog)
        self._redo = Redo(writer, self._changes, replacements)
        self._methods = [
            name for name, one in writer.methods.items() if name not in replacements and not one.is_external
        ]
        self._report = SyncReport()
        self._undelivered = 0

    def run(self, chosen: Collection[int]) -> SyncReport:
        report = self._report
        note_witnesses(self._catalog)
        roots, mounts = survey(self._catalog, chosen, self._changes, report, self._pipeline.progress)
        follow_moves(self._writer, self._changes, self._pipeline, report)
        self._redo.require_reachable()
        self._read_lacking_details()
        # Gaps are found first, so that a method that fails on a new file does not get it twice in one run.
        gaps = self._gaps()
        self._catalog.roots.mark_unfinished(self._changes.roots_with_pending())
        if put_off := self._describe_pending():
            self._changes.forget_pending()
            shortlists.update(self._writer, self._pipeline.progress)
            gaps = self._gaps()
        for names, lacking in sorted(gaps.items(), key=lambda gap: bool(self._slow(gap[0]))):
            self._complete(names, lacking)
        report.completed -= min(put_off, report.completed)
        self._writer.commit()
        self._redo.run(self._pipeline, report)
        self._writer.commit()

        if self._undelivered and not (report.added or report.updated or self._pipeline.gave_up):
            report.stopped_early = True
            report.warn("No new file came through. Check the storage, and that every worker has cbir-faiss installed.")
        if self._pipeline.gave_up:
            report.stopped_early = True
            report.warn("The run stopped early, because no files were coming through. Run it again to go on.")
        if not report.stopped_early:
            self._catalog.roots.mark_unfinished(self._fully_read(roots), False)
        for old, new in renamed_roots(self._catalog.roots, roots) if report.added else ():
            report.warn(
                f"{new} holds the photos of {old}, which is offline, so they are in the index twice. "
                "If it is one folder under a new name, run `cbir remove` on the old one."
            )
        report.failures = self._catalog.failures(roots)
        for mount in mounts:  # unplugged, it would look like an emptied sub-folder; a root goes offline
            self._catalog.roots.make(mount)
        report.skipped = sum(failure.is_skipped for failure in report.failures)
        report.failed = len(report.failures) - report.skipped
        return report

    def _fully_read(self, roots: Collection[int]) -> set[int]:
        """A sub-folder that cannot be listed may stay so for good, and does not count."""
        find, report = self._catalog.roots.enclosing, self._report
        offline = (span for path in report.offline if (span := find(next(spellings(path)))) and not span.path)
        postponed = (span for one in report.postponed if (span := find(next(spellings(one.path)))))
        return set(roots) - {span.root for span in (*offline, *postponed)}

    def _describe_pending(self) -> int:
        """Returns the number of images for which slow methods were put off."""
        pending, total = self._changes.pending()
        slow = self._slow(self._methods) if total >= LONG_RUN else []
        now = [name for name in self._methods if name not in slow] or self._methods
        if total:
            job = describing(self._describers(now))
            for files, batch in self._pipeline.run("Describing", job, pending, total):
                ids = [self._record(file, outcome) for file, outcome in zip(files, batch.outcomes, strict=True)]
                self._store(ids, batch)
        return self._report.added + self._report.updated if now != self._methods else 0

    def _slow(self, names: Sequence[str]) -> list[str]:
        methods = self._writer.methods
        return [name for name in names if methods[name].is_installed and methods[name].method.is_slow]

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
        if isinstance(outcome, Read):
            self._report.added += file.id is None
            self._report.updated += file.id is not None
            return self._writer.put_photo(file, outcome.hash, outcome.size, outcome.details)
        # An indexed photo that is merely locked is not gone.
        if outcome.kind == POSTPONED or (file.id and outcome.kind in ("denied", "needs-extra")):
            self._report.postpone(file, outcome.reason)
            self._undelivered += outcome.kind == POSTPONED
        else:
            if file.id:  # it may be half copied, and be whole again soon
                self._report.note_held(self._writer.hold([file.id]))
            self._writer.put_failure(file, outcome.kind, outcome.reason)
        return None

    def _store(self, ids: Sequence[int | None], batch: Batch) -> None:
        """Keep the thumbnail and descriptors of each read file that has an id."""
        read = [pair for pair in zip(ids, batch.outcomes, strict=True) if isinstance(pair[1], Read)]
        kept = [(row, image_id, outcome) for row, (image_id, outcome) in enumerate(read) if image_id]
        if not kept:
            return
        rows, image_ids, outcomes = zip(*kept, strict=True)
        for outcome in outcomes:
            self._writer.thumbnails.put(outcome.hash, outcome.thumbnail)
        for name, descriptors in batch.descriptors.items():
            self._writer.append(name, image_ids, descriptors if len(rows) == len(read) else descriptors[list(rows)])
        for name, message in batch.method_errors.items():
            self._report.warn(f"'{name}' failed, so some images lack it until the next run: {message}")

    def _gaps(self) -> dict[tuple[str, ...], np.ndarray]:
        """Image ids by the methods that they lack. Those that lack only a thumbnail come under no method."""
        writer, images = self._writer, self._catalog.count() + self._catalog.count_held()
        bare = writer.thumbnails.reconcile(self._catalog)
        incomplete = [name for name in self._methods if writer.methods[name].images < images]
        names = list(self._describers(incomplete))
        if not names:
            return {(): bare} if len(bare) else {}
        everything = self._catalog.ids()
        groups: dict[tuple[str, ...], np.ndarray] = {(): everything}
        for name in names:
            rows = writer.rows(name)
            lacking = np.setdiff1d(everything, rows.ids[rows.live], True)
            for key, ids in list(groups.items()):
                lacks = np.isin(ids, lacking)
                groups[key], groups[(*key, name)] = ids[~lacks], ids[lacks]
            groups = {key: ids for key, ids in groups.items() if len(ids)}
        groups[()] = np.intersect1d(groups.get((), bare[:0]), bare)
        return groups

    def _complete(self, names: Sequence[str], ids: np.ndarray) -> None:
        job, (reachable, total) = describing(self._describers(names)), self._changes.unchanged(ids)
        for files, batch in self._pipeline.run("Completing", job, reachable, total):
            same = [self._completed(file, outcome) for file, outcome in zip(files, batch.outcomes, strict=True)]
            self._report.completed += 0 if batch.method_errors else sum(map(bool, same))
            self._store(same, batch)

        if names and total < len(ids):
            self._report.completed += complete_given(self._writer, self._pipeline, self._describers(names), ids)
        if names and total < len(ids) and self._report.offline:
            self._report.warn(f"Images that are offline lack {', '.join(names)} until a run finds them.")

    def _read_lacking_details(self) -> None:
        """For images from before the index kept dates and cameras. Those that we now read better become pending."""
        for files, batch in self._pipeline.run("Reading dates", read_headers, *self._changes.without_details()):
            for file, outcome in zip(files, batch.outcomes, strict=True):
                if isinstance(outcome, Read) and outcome.hash == OUTDATED:
                    self._changes.note_pending(file)
                else:
                    self._report.completed += bool(self._completed(file, outcome))

    def _completed(self, file: File, outcome: Read | Unread) -> int | None:
        """Keep the details of an indexed file, and return its image's id, if it was read as the catalog has it."""
        if isinstance(outcome, Read) and file.id and outcome.hash in (file.hash, UNHASHED):
            self._writer.put_details(file.id, outcome.details)
            return file.id
        self._report.postpone(file, outcome.reason if isinstance(outcome, Unread) else "it is being changed")
        return None
