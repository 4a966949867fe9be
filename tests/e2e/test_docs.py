"""The manual's examples run, in order, in a home folder with a few drawn photos."""

import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from cbir_faiss.demo import draw_gallery

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


def examples(page):
    """Without the commands that serve until they are interrupted, which `scripts/check_install` runs."""
    commands = re.findall(r"^cbir (?!demo|serve).*", "".join(blocks(page, "sh")), re.MULTILINE)
    return "\n".join(commands), "\n".join(blocks(page, "python"))


@pytest.mark.parametrize("page", [page for page in PAGES if any(examples(page))], ids=lambda page: page.name)
def test_examples(page, tmp_path):
    draw_gallery(tmp_path / "Pictures", per_theme=2, size=(240, 160))
    for name in ("query.jpg", "holiday.jpg"):
        shutil.copy(tmp_path / "Pictures/sunset/sunset-01.jpg", tmp_path / name)
    environment = os.environ | {"HOME": str(tmp_path), "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    commands, code = examples(page)
    for command in (["bash", "-ec", commands], [sys.executable, "-c", code]):
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr


def test_the_command_reference_is_current():
    script = runpy.run_path(str(ROOT / "scripts/cli_reference.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["reference"]()


def test_links_lead_somewhere():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))]
    assert links and [link for page, link in links if not (page.parent / link).exists()] == []
