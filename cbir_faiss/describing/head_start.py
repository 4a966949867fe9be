"""Shortens the wait of the first run after an install: numba compiles on one core, so a second process helps it.

The run compiles the methods' kernels from the first on, and the helper from the last. They meet in the cache on disk.
"""

import atexit
import contextlib
import subprocess
import sys

from PIL import Image

from cbir_faiss import kernels
from cbir_faiss.arguments import worker_count
from cbir_faiss.methods import describe
from cbir_faiss.methods.registry import default_methods


def help_with_compiling() -> None:
    """For our own command only, since in another program `sys.executable` may not be Python."""
    if worker_count() > 1 and _start not in kernels.AT_FIRST_COMPILATION:
        kernels.AT_FIRST_COMPILATION.append(_start)


def _start() -> None:
    with contextlib.suppress(OSError):
        unheard = subprocess.DEVNULL
        helper = subprocess.Popen([sys.executable, "-P", "-m", __name__], stdin=unheard, stdout=unheard, stderr=unheard)
        atexit.register(helper.kill)


if __name__ == "__main__":
    for method in default_methods()[:0:-1]:
        describe(Image.effect_mandelbrot((384, 256), (-2, -1, 1, 1), 50), method)
