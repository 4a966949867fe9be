"""Runs the real command."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys

import pytest

CBIR = [sys.executable, "-m", "cbir_faiss"]


def cbir(*arguments, status=0, prefix=(), **options):
    done = subprocess.run(
        [*prefix, *CBIR, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options
    )
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def cbir_json(*arguments, **options):
    return json.loads(cbir(*arguments, "--json", **options).stdout)


def unprivileged():
    """A command prefix under which permission bits apply, as they do not for root."""
    if os.geteuid() != 0:
        return []
    if not shutil.which("setpriv"):
        pytest.skip("running as root, without setpriv to give up its file access")
    return ["setpriv", "--bounding-set=-dac_override,-dac_read_search", "--inh-caps=-all"]


@contextlib.contextmanager
def serving(*arguments):
    process = subprocess.Popen(
        [*CBIR, "serve", "--no-browser", *map(str, arguments)], stderr=subprocess.PIPE, text=True
    )
    try:
        yield next(found[0] for line in process.stderr if (found := re.search(r"http\S+", line)))
    finally:
        process.terminate()
        assert "Traceback" not in (said := process.communicate(timeout=30)[1]), said
