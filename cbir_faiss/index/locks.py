"""Many searches at once, or one change: FAISS allows no more."""

import contextlib
import threading
from collections.abc import Iterator


class ReadWriteLock:
    """`with lock:` reads. A waiting writer holds new readers back, so it is never starved."""

    def __init__(self) -> None:
        self._entry, self._counter, self._room = threading.Lock(), threading.Lock(), threading.Lock()
        self._readers = 0

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return ReadWriteLock, ()

    def __enter__(self) -> None:
        with self._entry, self._counter:
            if not self._readers:
                self._room.acquire()
            self._readers += 1

    def __exit__(self, *error: object) -> None:
        with self._counter:
            self._readers -= 1
            if not self._readers:
                self._room.release()

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        with self._entry, self._room:
            yield
