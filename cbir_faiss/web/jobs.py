"""Changes to an index, run one after another in the background, so that no click or reload can end them."""

import dataclasses
import logging
import threading
from collections import deque
from collections.abc import Callable, Sequence

from cbir_faiss import CbirError, SyncReport
from cbir_faiss.progress import Progress

_log = logging.getLogger(__name__)


class _Stopped(Exception):
    pass


@dataclasses.dataclass(eq=False)
class Job:
    title: str
    work: Callable[[Progress], Sequence[str]]
    """It returns what there is to say about it."""
    step: tuple[str, int, int | None] = ("Starting", 0, None)
    is_stopping: bool = False
    has_failed: bool = False
    said: Sequence[str] = ()

    def run(self) -> None:
        try:
            self.said = self.work(self._advance)
        except _Stopped:
            self.said = ["Stopped. The work so far is kept, and Refresh goes on from there."]
        except Exception as error:  # the next job must still run
            if not isinstance(error, CbirError):
                _log.exception("%s failed.", self.title)
            self.said, self.has_failed = [str(error) or "It failed. The terminal has the details."], True
        _log.info("%s: %s", self.title, " ".join(self.said))

    def _advance(self, stage: str, done: int, total: int | None) -> None:
        if self.is_stopping:
            raise _Stopped
        self.step = stage, done, total


class Jobs:
    def __init__(self) -> None:
        self.last: Job | None = None
        """The one that ended most recently."""
        self._queue: deque[Job] = deque()
        self._changed = threading.Condition()

    @property
    def queue(self) -> list[Job]:
        """The first is running."""
        with self._changed:
            return list(self._queue)

    def start(self, title: str, work: Callable[[Progress], Sequence[str]]) -> None:
        """Asking again for one that has not ended, as a double click does, adds nothing."""
        with self._changed:
            if not any(job.title == title and not job.is_stopping for job in self._queue):
                self._queue.append(Job(title, work))
                if len(self._queue) == 1:
                    threading.Thread(target=self._run, args=(self._queue[0],), daemon=True).start()

    def stop(self) -> None:
        with self._changed:
            while len(self._queue) > 1:
                self._queue.pop()
            for job in self._queue:
                job.is_stopping = True

    def wait(self, seconds: float | None = None) -> bool:
        """Whether all have ended."""
        with self._changed:
            return self._changed.wait_for(lambda: not self._queue, seconds)

    def _run(self, job: Job | None) -> None:
        while job:
            job.run()
            with self._changed:
                self.last = self._queue.popleft()
                job = self._queue[0] if self._queue else None
                self._changed.notify_all()


def said_of(report: SyncReport) -> list[str]:
    later = [f"{one.path} was not delivered, and the next run tries it again: {one.reason}" for one in report.postponed]
    return [f"{report.summary()}.", *report.warnings, *later]
