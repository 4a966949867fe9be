"""Talks to the process that holds torch. Its OpenMP runtime and FAISS's crash in one process on macOS."""

import atexit
import contextlib
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import numpy as np

from cbir_faiss.errors import CbirError


class _Helper:
    def __init__(self, folder: Path) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        # Not `multiprocessing`, whose child would import the user's script again, FAISS included.
        command = [sys.executable, "-P", str(Path(__file__).with_name("torch_process.py")), str(folder)]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._log)

    def ask(self, pixels: np.ndarray) -> np.ndarray:
        requests, answers = self._process.stdin, self._process.stdout
        assert requests and answers
        with contextlib.suppress(BrokenPipeError):
            requests.write(np.array(pixels.shape, np.int64).tobytes() + pixels.tobytes())
            requests.flush()
        size = int.from_bytes(answers.read(8))
        if not size or len(answer := answers.read(size)) != size:
            self._process.wait()
            self._log.seek(0)
            last_words = self._log.read().decode(errors="replace").strip().splitlines()[-1:] or ["it was killed"]
            raise CbirError(f"The neural model stopped: {last_words[0]}. Check the model and the 'neural' extra.")
        return np.frombuffer(answer, np.float32).reshape(len(pixels), -1).copy()

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()


_running: dict[Path, _Helper] = {}
_one_at_a_time = threading.Lock()


def class_tokens(folder: Path, pixels: np.ndarray) -> np.ndarray:
    """(n, H, W, 3) `uint8` → (n, dim)."""
    with _one_at_a_time:
        helper = _running.pop(folder, None) or _Helper(folder)
        try:
            tokens = helper.ask(pixels)
        except BaseException:  # half an exchange would give the next caller this one's answer
            helper.stop()
            raise
        _running[folder] = helper
        return tokens


@atexit.register
def _stop_all() -> None:
    for helper in _running.values():
        helper.stop()
