"""One memory budget for all the threads of a process that decode."""

import contextlib
import threading
from collections.abc import Iterator


class MemoryBudget:
    """Admits decodes in order of arrival while their estimates fit. One above the budget runs alone."""

    def __init__(self, total: int) -> None:
        self._total = total
        self._free = total
        self._queue = threading.Lock()
        self._freed = threading.Condition()

    @contextlib.contextmanager
    def reserve(self, estimate: int) -> Iterator[None]:
        share = min(estimate, self._total)
        with self._queue, self._freed:
            while self._free < share:
                self._freed.wait()
            self._free -= share
        try:
            yield
        finally:
            with self._freed:
                self._free += share
                self._freed.notify()


DECODING = MemoryBudget(400 * 2**20)
