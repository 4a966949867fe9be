import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.pictures import write_photos
from support.processes import cbir, cbir_json

BROKEN = """
import dataclasses
from cbir_layout import Layout

@dataclasses.dataclass(frozen=True)
class Faulty(Layout):
    name = "faulty"
    def describe(self, context):
        return super().describe(context) * float("nan")
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A folder with the example plug-in installed by pip, and two broken ones."""
    base = tmp_path_factory.mktemp("plugins")
    source = shutil.copytree(Path(__file__).parents[2] / "examples/plugin", base / "source")
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", base / "site", source], check=True
    )
    (broken := base / "site/broken-1.dist-info").mkdir()
    (broken / "METADATA").write_text("Name: broken\nVersion: 1\n")
    (broken / "entry_points.txt").write_text(
        "[cbir_faiss.methods]\nabsent = no_such_module:X\nfaulty = faulty:Faulty\n"
    )
    (base / "site/faulty.py").write_text(BROKEN)
    return str(base / "site")


def test_a_plug_in_appears_everywhere_and_keeps_its_data_when_gone(site, album):
    with_it = {"env": os.environ | {"PYTHONPATH": site}}
    listed = cbir("methods", **with_it)
    assert "Which colour lies where." in listed.stdout and "'absent' (no_such_module:X) is broken" in listed.stderr
    done = cbir("index", album, "-m", "layout", "-m", "faulty", "-m", "sch", "--param", "layout.cells=2", **with_it)
    assert "'faulty' failed" in done.stderr
    assert {name: one["images"] for name, one in cbir_json("info", **with_it)["details"].items()} == {
        "layout": 10,
        "faulty": 0,
        "sch": 10,
    }
    assert cbir_json("evaluate", album.parent, "-m", "layout", **with_it)["layout"]["queries"] == 10
    page = (
        "from support.page import page_for; page = page_for('default').run(); "
        "assert page.selectbox('first').value == 'layout' and 'lies where' in page.sidebar.caption[0].value"
    )
    subprocess.run([sys.executable, "-c", page], cwd=Path(__file__).parents[1], check=True, **with_it)

    write_photos(album, [50])
    (album / "0001.png").unlink()
    assert "'layout' keeps its data" in cbir("index").stderr
    assert len(cbir_json("search", album / "0002.png")) == 9 and cbir_json("verify")["ok"]
    lacking = cbir("search", album / "0002.png", "-m", "layout", **with_it)
    assert "1 images lack 'layout'" in lacking.stderr and len(lacking.stdout.splitlines()) == 1 + 8
    cbir("index", **with_it)
    assert len(cbir_json("search", album / "0002.png", "-m", "layout", **with_it)) == 9
