"""Work on a stream of items, on several threads and in bounded memory."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def chunks(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    rest = iter(items)
    return iter(lambda: list(itertools.islice(rest, size)), [])


def in_order(
    work: Callable[[Item], Result], items: Iterable[Item], workers: int, start: Callable[[], object] | None = None
) -> Iterator[Result]:
    """Each thread first calls `start`."""
    pool, running = ThreadPoolExecutor(workers, initializer=start), deque[Future[Result]]()
    try:
        for item in items:
            running.append(pool.submit(work, item))
            if len(running) > 2 * workers:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def chunk_size(items: object, most: int, workers: int) -> int:
    """Small enough that no worker waits long for the others at the end."""
    return max(1, min(most, len(items) // (12 * workers))) if isinstance(items, Sized) and len(items) else most
