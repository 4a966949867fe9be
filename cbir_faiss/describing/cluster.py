"""A Dask cluster as the executor of an indexing run."""

import contextlib
import logging
from collections.abc import Iterator
from concurrent.futures import Executor

from cbir_faiss.errors import CbirError, MissingExtraError

_WAIT_SECONDS = 60
_LOCAL_SETTINGS = {
    # Dask's own setting makes malloc hand every decode's buffers back, and fault them in again for the next.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
}


@contextlib.contextmanager
def dask_executor(address: str, local_workers: int) -> Iterator[tuple[Executor, int]]:
    """An executor and its number of threads. The address `local` starts single-thread workers on loopback."""
    try:
        import dask
        import distributed
    except ImportError as error:
        raise MissingExtraError("Indexing on a cluster", "cluster") from error

    with contextlib.ExitStack() as stack:
        if address == "local":
            stack.enter_context(dask.config.set(_LOCAL_SETTINGS))
            cluster = distributed.LocalCluster(
                n_workers=local_workers,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
                memory_limit=0,  # our own budget governs decoding; Dask's would kill a worker over one large scan
                silence_logs=logging.CRITICAL,
            )
            address = stack.enter_context(cluster).scheduler_address
        try:
            client = stack.enter_context(distributed.Client(address, set_as_default=False))
            client.wait_for_workers(1, timeout=_WAIT_SECONDS)
        except (OSError, ValueError, TypeError) as error:
            raise CbirError(
                f"No Dask scheduler with workers answers at {address}. Check the address, or give 'local'."
            ) from error
        yield client.get_executor(pure=False), sum(client.nthreads().values())
