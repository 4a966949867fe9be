"""How this package compiles its loops."""

import contextlib
import logging
from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from numba.core import event

from cbir_faiss.kernel_cache import KernelCache

# Sums may be reordered so that they vectorise. Division stays exact: colour bins depend on it.
_FASTMATH = {"reassoc", "contract", "nsz", "nnan", "ninf"}


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` at its first call, release the GIL in it, and keep the result on disk.

    Threads give the parallelism: `parallel=True` would load a second OpenMP runtime beside FAISS's.
    """
    return _compiled(function, nogil=True)


def brief_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """For a few microseconds of work. It keeps the GIL, which would take far longer to get back from another thread."""
    return _compiled(function, nogil=False)


def inner_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """For a short one that another kernel calls. It is pasted in there, or LLVM would compile it twice."""
    return _compiled(function, nogil=True, inline="always")


def _compiled[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    compiled = numba.njit(function, fastmath=_FASTMATH, error_model="numpy", no_cfunc_wrapper=True, **options)
    with contextlib.suppress(RuntimeError):  # neither the install nor the user's cache folder is writable
        compiled._cache = KernelCache(function)
    return cast(Function, compiled)


def read_only(array: np.ndarray) -> np.ndarray:
    """A read-only view, so that memory maps and plain arrays share one compiled kernel."""
    view = array.view(np.ndarray)
    view.setflags(write=False)
    return view


@kernel
def copy_into(target: np.ndarray, source: np.ndarray) -> None:
    """For kernels, where `target[:] = source` costs seconds to compile."""
    for index in range(len(source)):
        target[index] = source[index]


AT_FIRST_COMPILATION: list[Callable[[], object]] = []


class _CompileNotice(event.Listener):
    """Explains the pause on the first run after an install. numba compiles under one lock."""

    def __init__(self) -> None:
        self.depth = 0
        self._said = False

    def on_start(self, started: Any) -> None:
        self.depth += 1
        if not self._said and started.data["dispatcher"].py_func.__module__.startswith(__package__):
            self._said = True
            for callback in AT_FIRST_COMPILATION:
                callback()
            logging.getLogger(__package__).info(
                "Compiling kernels for this machine. It takes 10 to 25 seconds, and later runs reuse them."
            )

    def on_end(self, ended: Any) -> None:
        self.depth -= 1


_NOTICE = _CompileNotice()
event.register("numba:compile", _NOTICE)


def is_compiling() -> bool:
    return _NOTICE.depth > 0
