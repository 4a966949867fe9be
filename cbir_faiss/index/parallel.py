"""Spreads NumPy and kernel work over as many threads as FAISS is allowed."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import threadpoolctl

Result = TypeVar("Result")


def _leave_openmp_threads_behind() -> None:
    """A forked child inherits OpenMP's record of its threads but not the threads, and would wait for them for ever."""
    if faiss := sys.modules.get("faiss"):
        faiss.omp_set_num_threads(1)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_openmp_threads_behind)


def map_blocks(work: Callable[[slice], Result], count: int, block: int) -> list[Result]:
    """`work` on consecutive slices of `range(count)`, in order."""
    blocks = [slice(start, min(start + block, count)) for start in range(0, count, block)]
    if len(blocks) < 2:
        return [work(part) for part in blocks]
    import faiss

    threads = faiss.omp_get_max_threads()
    if threads == 1:
        return [work(part) for part in blocks]
    pool = ThreadPoolExecutor(threads, initializer=faiss.omp_set_num_threads, initargs=(1,))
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
