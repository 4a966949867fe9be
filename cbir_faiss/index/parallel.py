"""Spreads NumPy and kernel work over as many threads as FAISS is allowed."""

import contextlib
import functools
import itertools
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import threadpoolctl

from cbir_faiss.progress import Progress


def _leave_openmp_threads_behind() -> None:
    """A forked child inherits OpenMP's record of its threads but not the threads, and would wait for them for ever."""
    if faiss := sys.modules.get("faiss"):
        faiss.omp_set_num_threads(1)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_openmp_threads_behind)


def one_faiss_thread() -> None:
    """For a thread that is one of several."""
    import faiss

    faiss.omp_set_num_threads(1)


def map_blocks[Result](work: Callable[[slice], Result], count: int, block: int) -> list[Result]:
    """`work` on consecutive slices of `range(count)`, in order."""
    blocks = [slice(start, min(start + block, count)) for start in range(0, count, block)]
    if len(blocks) < 2:
        return [work(part) for part in blocks]
    import faiss

    threads = faiss.omp_get_max_threads()
    if threads == 1:
        return [work(part) for part in blocks]
    pool = ThreadPoolExecutor(threads, initializer=one_faiss_thread)
    try:
        return list(pool.map(work, blocks))
    finally:
        pool.shutdown(cancel_futures=True)


@contextlib.contextmanager
def serial_blas() -> Iterator[None]:
    """Keeps NumPy's matrix products from starting threads of their own inside `map_blocks`."""
    libraries = threadpoolctl.ThreadpoolController()
    with libraries.select(threading_layer="pthreads").limit(limits=1):
        yield


def in_steps[Item, Result](
    stage: str, work: Callable[[Item], Result], items: Sequence[Item], progress: Progress
) -> list[Result]:
    """`work` on each item, in order, with progress."""

    def work_from(start: int, part: slice) -> list[Result]:
        return [work(item) for item in items[start + part.start : start + part.stop]]

    results: list[Result] = []
    step = min(max(len(items) // 50, 64), 2048)
    for start in range(0, len(items), step):
        progress(stage, start, len(items))
        count = min(step, len(items) - start)
        results += itertools.chain(*map_blocks(functools.partial(work_from, start), count, step // 64))
    return results
