"""How this package compiles its loops."""

import functools
import logging
import threading
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered so that they vectorise. Division stays exact: colour bins depend on it.
_FASTMATH = {"reassoc", "contract", "nsz", "nnan", "ninf"}


def kernel(function: Function) -> Function:
    """Compile `function` at its first call, release the GIL in it, and keep the result on disk.

    Threads give the parallelism: `parallel=True` would load a second OpenMP runtime beside FAISS's.
    """
    jit = functools.partial(numba.njit, nogil=True, fastmath=_FASTMATH, error_model="numpy")
    try:
        return cast(Function, jit(cache=True)(function))
    except RuntimeError:  # neither the install nor the user's cache folder is writable
        return cast(Function, jit()(function))


def read_only(array: np.ndarray) -> np.ndarray:
    """A read-only view, so that memory maps and plain arrays share one compiled kernel."""
    view = array.view(np.ndarray)
    view.setflags(write=False)
    return view


class _CompileNotice(event.Listener):
    """Explains the pause on the first run after an install."""

    def __init__(self) -> None:
        self._unsaid = threading.Lock()

    def on_start(self, started: Any) -> None:
        ours = started.data["dispatcher"].py_func.__module__.startswith(__package__)
        if ours and self._unsaid.acquire(blocking=False):
            logging.getLogger(__package__).info("Compiling kernels for this machine; later runs reuse them.")

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
