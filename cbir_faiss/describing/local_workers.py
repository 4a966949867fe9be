"""Threads for indexing, and processes too once the files prove so small that threads only wait for the GIL.

The library stays with threads: a spawned process imports the main script again, which only ours is sure to allow.
"""

import contextlib
import multiprocessing
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from typing import Any

from cbir_faiss.describing.pipeline import BATCH_FILES

# About a third of a millisecond per file holds the GIL. Starting the processes costs two seconds.
QUICK_BATCHES, QUICK_SECONDS = 64, 2.0
_MOST_PROCESSES = 8  # one writer keeps up with no more


class LocalWorkers(Executor):
    """For a `Pipeline`, whose jobs take one list of files."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._threads = ThreadPoolExecutor(count)
        self._processes: ProcessPoolExecutor | None = None
        self._warming: list[Future[Any]] = []
        self._handed_out: deque[float] = deque(maxlen=QUICK_BATCHES)

    def submit(self, job: Callable[..., Any], /, *arguments: Any, **options: Any) -> Future[Any]:
        (files,) = arguments
        # A short batch holds large files, which must share this process's memory budget.
        if self._count > 1 and len(files) == BATCH_FILES and self._is_quick():
            try:
                processes = self._processes or self._start(job, files[:1])
                if all(future.done() for future in self._warming):
                    return processes.submit(job, files)
            except BrokenExecutor, OSError:  # one was killed, or this system has none to give
                self._count = 1
        return self._threads.submit(job, files)

    def _is_quick(self) -> bool:
        self._handed_out.append(now := time.monotonic())
        return len(self._handed_out) == QUICK_BATCHES and now - self._handed_out[0] < QUICK_SECONDS

    def _start(self, job: Callable[..., Any], files: list[bytes]) -> ProcessPoolExecutor:
        count = min(self._count, _MOST_PROCESSES)
        self._processes = ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), _end_with_parent)
        with _interrupts_deferred():
            self._warming = [self._processes.submit(job, files) for _ in range(count)]
        return self._processes

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._threads.shutdown(wait, cancel_futures=cancel_futures)
        if self._processes:
            self._processes.shutdown(wait, cancel_futures=True)


@contextlib.contextmanager
def _interrupts_deferred() -> Iterator[None]:
    """Processes started in here never see Ctrl-C, and this one gets it afterwards."""
    received = []
    handler = signal.signal(signal.SIGINT, lambda *_: received.append(True))
    # A handler does not outlive `exec`, but a blocked signal stays blocked.
    mask = getattr(signal, "pthread_sigmask", None)
    blocked = mask and mask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        if mask:
            mask(signal.SIG_SETMASK, blocked)
        signal.signal(signal.SIGINT, handler)
        if received:
            signal.raise_signal(signal.SIGINT)


def _end_with_parent() -> None:
    """A killed run must leave no process behind."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        parent = multiprocessing.parent_process()
        assert parent
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
