import itertools
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont
from support.lookalikes import EDITS, object_on_white, screenshot, text_page
from support.processes import cbir as run
from support.processes import cbir_json

import cbir_faiss as cbir
from cbir_faiss.demo import draw_gallery


def groups_in(folder):
    with cbir.ImageIndex.create(folder.with_suffix(".cbir"), "histogram", exist_ok=True) as index:
        index.add(folder)
        return [[Path(photo.path).name for photo in group] for group in index.duplicates()]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "photos").mkdir()
    return tmp_path / "photos"


def test_every_edit_is_grouped_with_the_best_copy_first(folder):
    draw_gallery(folder, per_theme=3)
    random = np.random.default_rng(0)
    original = folder / "flowers/flowers-01.jpg"
    Image.open(original).resize((1200, 800), Image.Resampling.LANCZOS).save(folder / "large.png")
    for name, edit in EDITS.items():
        edit(Image.open(original), random, folder / name)
    shutil.copy(folder / "sea/sea-02.jpg", folder / "sea/sea-02 copy.jpg")
    before = sorted(folder.rglob("*"))
    edited, identical = groups = groups_in(folder)
    assert [name.split(".")[0] for name in sorted(edited)] == sorted([*EDITS, "flowers-01", "large"])
    assert (edited[0], identical) == ("large.png", ["sea-02.jpg", "sea-02 copy.jpg"])
    listed = cbir_json("duplicates", "-i", folder.with_suffix(".cbir"))
    assert [[Path(path).name for path in group["paths"]] for group in listed] == groups
    assert sorted(folder.rglob("*")) == before


def test_a_file_that_is_gone_is_never_the_best_copy(photos, album):
    Image.open(album / "0001.png").resize((480, 320), Image.Resampling.BICUBIC).save(album / "large.png")
    photos.refresh()
    (album / "large.png").unlink()
    _, best, other = (line.split() for line in run("duplicates", "-i", photos.path).stdout.splitlines())
    assert (best[1], best[-1], other[1]) == ("best", str(album / "0001.png"), "offline")


@pytest.mark.parametrize("draw", [text_page, screenshot, object_on_white])
def test_pictures_that_only_share_their_colors_stay_apart(folder, draw):
    random = np.random.default_rng(1)
    for number in range(15):
        draw(random).save(folder / f"{number}.png")
    Image.open(folder / "3.png").save(folder / "3.webp", quality=60)
    assert [sorted(group) for group in groups_in(folder)] == [["3.png", "3.webp"]]


@pytest.mark.parametrize("draw", [text_page, object_on_white])
def test_copies_of_scans_with_plain_margins_are_found_among_their_like(folder, draw):
    random = np.random.default_rng(2)
    names = list(EDITS) * 2
    for number, name in enumerate(names):
        (scan := draw(random)).save(folder / f"{number}.master.tif")
        EDITS[name](scan, random, folder / f"{number}.{name}")
    groups = [{name.split(".")[0] for name in group} for group in groups_in(folder)]
    assert all(len(group) == 1 for group in groups) and len(groups) >= len(names) - 2


def test_pages_that_differ_in_one_word_stay_apart(folder):
    page = text_page(np.random.default_rng(3))
    for number, word in enumerate(["nywsefh", "wwusrld", "sop nwiy", "otyymsw", "rwew pi", "yhidtod"]):
        ImageDraw.Draw(form := page.copy()).text((80, 40), word, "black", ImageFont.load_default(17))
        form.save(folder / f"{number}.png")
    assert groups_in(folder) == []


def test_flat_tiny_and_recolored_pictures(folder):
    for color, size in [
        ("white", (90, 60)),
        ("gray", (90, 60)),
        ("black", (1, 1)),
        ("red", (500, 1)),
        ("teal", (3, 400)),
    ]:
        Image.new("RGB", size, color).save(folder / f"{color}.png")
    red = object_on_white(np.random.default_rng(0))
    red.save(folder / "red mug.png")
    Image.merge("RGB", red.split()[::-1]).save(folder / "blue mug.png")
    assert groups_in(folder) == []


def test_real_photos(data, folder):
    random = np.random.default_rng(7)
    for number, path in enumerate(
        [*sorted((data / "wang1000").rglob("*.jpg"))[::4], *sorted((data / "ukbench200").rglob("*.jpg"))]
    ):
        shutil.copy(path, folder / f"{number}.original.jpg")
        if number % 2:
            name = list(EDITS)[number // 2 % len(EDITS)]
            EDITS[name](Image.open(path), random, folder / f"{number}.{name}")
    pairs = [pair for group in groups_in(folder) for pair in itertools.combinations(group, 2)]
    right = sum(a.split(".")[0] == b.split(".")[0] for a, b in pairs)
    assert right / len(pairs) >= 0.99 and right / 225 >= 0.95
