import os
import subprocess
import sys

import pytest

HELPER = "from cbir_faiss.kernels import kernel\nSCALE = {}\n@kernel\ndef helper(x):\n    return x + {}\n"
CALLER = """
from cbir_faiss.kernels import kernel
from package import helpers
from package.helpers import SCALE
@kernel
def caller(x):
    return SCALE * helpers.helper(x)
"""


@pytest.fixture
def package(tmp_path):
    (tmp_path / "package").mkdir()
    (tmp_path / "package/helpers.py").write_text(HELPER.format(1, 1))
    (tmp_path / "package/callers.py").write_text(CALLER)
    return tmp_path / "package"


def run(package, before=""):
    """The result, and whether it came from the cache."""
    script = f"from package.callers import caller\n{before}\nprint(caller(1), sum(caller.stats.cache_hits.values()))"
    environment = os.environ | {"NUMBA_CACHE_DIR": str(package / "cache")}
    done = subprocess.run(
        [sys.executable, "-B", "-c", script], cwd=package.parent, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return tuple(map(int, done.stdout.split()))


def test_a_change_in_another_file_is_never_served_stale(package):
    assert [run(package), run(package)] == [(2, 0), (2, 1)]
    (package / "helpers.py").write_text(HELPER.format(3, 10))
    assert [run(package), run(package)] == [(33, 0), (33, 1)]


@pytest.mark.parametrize("ending", ["nbi", "nbc"])
def test_a_damaged_cache_is_compiled_again(package, ending):
    run(package)
    for path in package.rglob(f"*.{ending}"):
        data = path.read_bytes()
        third = len(data) // 3
        path.write_bytes(data[:third] + bytes(third) + data[2 * third :])
    assert [run(package), run(package)] == [(2, 0), (2, 1)]


def test_a_full_disk_only_costs_the_cache(package):
    assert run(package, "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10))") == (2, 0)
