"""Work on a stream of items, on several threads and in bounded memory."""

from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import ThreadPoolExecutor


def in_order[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item], workers: int, start: Callable[[], object] | None = None
) -> Iterator[Result]:
    """Each thread first calls `start`."""
    pool = ThreadPoolExecutor(workers, initializer=start)
    try:
        yield from pool.map(work, items, buffersize=2 * workers)
    finally:
        pool.shutdown(cancel_futures=True)


def chunk_size(items: object, most: int, workers: int) -> int:
    """Small enough that no worker waits long for the others at the end."""
    return max(1, min(most, len(items) // (12 * workers))) if isinstance(items, Sized) and len(items) else most
