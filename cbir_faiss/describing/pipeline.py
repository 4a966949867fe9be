"""Bounded batches out to any executor, and their results back in order."""

import concurrent.futures
import dataclasses
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Protocol

from cbir_faiss.describing.jobs import POSTPONED, Batch, Unread, is_postponed
from cbir_faiss.errors import CbirError
from cbir_faiss.kernels import is_compiling
from cbir_faiss.progress import Progress

# Batches take well under a second each, so that an interrupted run loses little.
BATCH_FILES = 32
BATCH_BYTES = 4 * 2**20
_OUTAGE_FILES = 96


class Located(Protocol):
    @property
    def location(self) -> Any:
        """What the job is given: where the file is, or the picture itself."""

    @property
    def size(self) -> int: ...


@dataclasses.dataclass
class Pipeline:
    executor: concurrent.futures.Executor
    workers: int
    progress: Progress
    between_batches: Callable[[], None] = lambda: None
    gave_up: bool = False

    def run[Item: Located](
        self, stage: str, job: Callable[[Sequence[Any]], Batch], files: Iterable[Item], total: int | None
    ) -> Iterator[tuple[list[Item], Batch]]:
        if total == 0 or self.gave_up:
            return
        # Few files must still spread over all workers.
        batches = _batches(files, min(BATCH_FILES, -(-total // (2 * self.workers))) if total else BATCH_FILES)
        running: deque[tuple[list[Item], concurrent.futures.Future[Batch]]] = deque()
        done = undelivered = 0
        try:
            while True:
                self.progress("Compiling, once per install" if is_compiling() else stage, done, total)
                while len(running) < 4 * self.workers and (batch := next(batches, None)):
                    running.append((batch, self.executor.submit(job, [file.location for file in batch])))
                if not running:
                    return
                batch, future = running[0]
                if concurrent.futures.wait([future], timeout=1).done:
                    result = _result(running.popleft()[1], len(batch))
                    yield batch, result
                    done += len(batch)
                    undelivered = undelivered + len(batch) if all(map(is_postponed, result.outcomes)) else 0
                    if undelivered >= _OUTAGE_FILES and done != total:
                        self.gave_up = True
                        return
                self.between_batches()
        finally:
            for _, future in running:
                future.cancel()


def _result(future: concurrent.futures.Future[Batch], size: int) -> Batch:
    try:
        return future.result()
    except CbirError:
        raise
    except Exception as error:  # a lost worker says nothing about the files that it held
        return Batch([Unread(POSTPONED, f"a worker failed with {error!r}")] * size)


def _batches[Item: Located](files: Iterable[Item], most: int) -> Iterator[list[Item]]:
    batch: list[Item] = []
    size = 0
    for file in files:
        batch.append(file)
        size += file.size
        if len(batch) >= most or size >= BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
