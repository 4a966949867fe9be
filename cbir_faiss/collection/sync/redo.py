"""Computes methods afresh beside their old rows, and switches only when nothing would be lost."""

from collections.abc import Mapping

import numpy as np

from cbir_faiss.collection.sync.report import SyncReport
from cbir_faiss.describing.jobs import Read, describing
from cbir_faiss.describing.pipeline import Pipeline
from cbir_faiss.errors import CbirError, StorageError
from cbir_faiss.store.changes import Changes
from cbir_faiss.store.stored_method import StoredMethod
from cbir_faiss.store.writer import Writer
from cbir_faiss.text import counted


class Redo:
    def __init__(self, writer: Writer, changes: Changes, replacements: Mapping[str, StoredMethod]) -> None:
        self._writer, self._changes = writer, changes
        self._staged = dict(replacements)

    def require_reachable(self) -> None:
        """Fails before the work, where it would otherwise fail after it."""
        for name in self._staged:
            self._require_no_loss(name, self._changes.listed_ids())

    def run(self, pipeline: Pipeline, report: SyncReport) -> None:
        if not self._staged:
            return
        job = describing({name: staged.describer() for name, staged in self._staged.items()}, thumbnail=False)
        done: dict[str, list[np.ndarray]] = {name: [np.empty(0, np.int64)] for name in self._staged}
        for files, batch in pipeline.run("Describing again", job, *self._changes.current()):
            for name, message in batch.method_errors.items():
                raise CbirError(f"'{name}' failed, so the index keeps its old descriptors: {message}")
            read = [(file, one.hash) for file, one in zip(files, batch.outcomes, strict=True) if isinstance(one, Read)]
            same = np.array([file.hash == content for file, content in read], bool)
            ids = np.array([file.id for file, _ in read], np.int64)[same]
            report.completed += len(ids)
            for name, descriptors in batch.descriptors.items():
                self._staged[name] = self._writer.stage(self._staged[name], ids, descriptors[same])
                done[name].append(ids)
        for name, blocks in done.items():
            self._switch(name, np.concatenate(blocks), report)

    def _switch(self, name: str, done: np.ndarray, report: SyncReport) -> None:
        staged = self._staged[name]
        if unreached := self._require_no_loss(name, done):
            report.warn(f"{counted(unreached, 'image')} could not be read again, and kept the stored '{name}'.")
        if self._writer.methods[name].is_comparable_with(staged):
            old = self._writer.rows(name)
            staged = self._writer.stage_copy(staged, old, np.flatnonzero(old.live & ~np.isin(old.ids, done)))
        self._writer.put_method(staged)

    def _require_no_loss(self, name: str, reached: np.ndarray) -> int:
        """Returns how many images have an old row and would get no new one."""
        old = self._writer.rows(name)
        unreached = len(np.setdiff1d(old.ids[old.live], np.append(reached, self._writer.catalog.held_ids())))
        if unreached and not self._writer.methods[name].is_comparable_with(self._staged[name]):
            raise StorageError(
                f"{counted(unreached, 'image')} cannot be read now, and new '{name}' descriptors cannot be mixed with "
                "the stored ones, so those stay as they are. Connect the missing folders or `cbir remove` them, or "
                f"give up the stored descriptors with `cbir index --drop-method {name}`."
            )
        return unreached
