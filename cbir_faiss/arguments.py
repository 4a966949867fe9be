"""Checks and defaults for arguments that several layers take."""

import operator
import os

from cbir_faiss.errors import InvalidInputError


def positive(name: str, value: int) -> int:
    try:
        if (count := operator.index(value)) > 0:
            return count
    except TypeError:
        pass
    raise InvalidInputError(f"{name}={value!r} is not a count. Give a whole number from 1 up.")


def worker_count(jobs: int | None = None) -> int:
    """`jobs`, or by default the number of cores that this process may use."""
    return (os.process_cpu_count() or 1) if jobs is None else positive("jobs", jobs)
