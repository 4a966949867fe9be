import itertools
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings, strategies
from PIL import Image, ImageDraw, ImageFont, ImageOps
from support.lookalikes import EDITS, bird, invoice, moment_later, object_on_white, screenshot, text_page
from support.pictures import grainy, scene, shot
from support.processes import cbir as run
from support.processes import cbir_json

import cbir_faiss as cbir
from cbir_faiss.matching.alignment import Overlay
from cbir_faiss.matching.difference import difference


def indexed(folder):
    index = cbir.ImageIndex.create(folder.with_suffix(".cbir"), "histogram", exist_ok=True)
    index.add(folder)
    return index


def names(groups):
    return [[Path(photo.path).name for photo in group] for group in groups]


def groups_in(folder, **options):
    with indexed(folder) as index:
        return names(index.duplicates(**options))


def camera(second=0, fraction=None):
    return shot(f"2021:06:01 12:00:{second:02}", "Maker", "Camera", fraction)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "photos").mkdir()
    return tmp_path / "photos"


def test_every_edit_is_grouped_under_the_cameras_file(folder):
    random = np.random.default_rng(0)
    scene(1).save(folder / "original.jpg", quality=85, exif=camera())
    for name, edit in EDITS.items():
        edit(Image.open(folder / "original.jpg"), random, folder / name)
    ImageOps.expand(Image.open(folder / "original.jpg"), 20, "white").save(folder / "framed.jpg", quality=95)
    scene(2).save(folder / "sea.jpg")
    shutil.copy(folder / "sea.jpg", folder / "sea copy.jpg")
    before = sorted(folder.rglob("*"))
    edited, identical = groups = groups_in(folder)
    assert {name.split(".")[0] for name in edited} - {"framed"} == {*EDITS, "original"}
    assert (edited[0], identical) == ("original.jpg", ["sea.jpg", "sea copy.jpg"])
    listed = cbir_json("duplicates", "-i", folder.with_suffix(".cbir"))
    assert [[Path(path).name for path in group["paths"]] for group in listed] == groups
    assert all(part in listed[0]["reason"] for part in ("shows more", "more detail", "enlarged", "camera's own"))
    assert [(one["copy"], one["width"]) for one in listed[1]["copies"]] == [("best", 600), ("identical", 600)]
    assert sorted(folder.rglob("*")) == before


@settings(max_examples=15)
@given(
    strategies.integers(0, 1000), strategies.sampled_from(sorted(EDITS.keys() - {"mirrored", "turned", "converted"}))
)
def test_without_metadata_the_pixels_tell_the_original(tmp_path_factory, seed, edit):
    (folder := tmp_path_factory.mktemp("pair") / "photos").mkdir()
    scene(seed).save(folder / "original.jpg", quality=90)
    EDITS[edit](Image.open(folder / "original.jpg"), np.random.default_rng(seed), folder / "a")
    os.utime(next(folder.glob("a.*")), (0, 0))
    assert [group[0] for group in groups_in(folder)] == ["original.jpg"]


@pytest.mark.parametrize("turn", [Image.Transpose.FLIP_LEFT_RIGHT, Image.Transpose.ROTATE_90])
@pytest.mark.parametrize("size", [(640, 480), (603, 401)])
def test_a_turned_copy_of_the_same_quality_is_no_original(folder, turn, size):
    scene(4, size).save(folder / "original.jpg", quality=85)
    Image.open(folder / "original.jpg").transpose(turn).save(folder / "a.jpg", quality=85)
    os.utime(folder / "a.jpg", (0, 0))
    assert groups_in(folder) == [["original.jpg", "a.jpg"]]


def test_undated_frames_of_a_night_scene_are_no_copies(folder):
    night, random = np.full((256, 384, 3), 9, np.uint8), np.random.default_rng(0)
    night[60:, 110:270] = random.integers(0, 256, (49, 40, 1)).repeat(4, 0).repeat(4, 1)
    for name in "ab":
        grainy(night, random).save(folder / f"{name}.jpg", quality=90)
    assert groups_in(folder) == []


def test_faint_shapes_tell_two_objects_apart(folder):
    ours, theirs = (object_on_white(np.random.default_rng(seed)) for seed in (84, 180))
    assert difference(Overlay(ours.convert("YCbCr"), theirs.convert("YCbCr"), np.eye(3), 0.7)) > 2
    ours.save(folder / "a.jpg", quality=90), theirs.save(folder / "b.jpg", quality=90)
    assert groups_in(folder) == []


def test_a_master_beats_its_export_and_real_detail_beats_metadata(folder):
    scene(1).save(folder / "master.png")
    scene(1).save(folder / "export.jpg", quality=95)
    scene(2, (1200, 800)).save(folder / "large.jpg", quality=90)
    Image.open(folder / "large.jpg").resize((600, 400)).save(folder / "small.jpg", exif=camera())
    assert groups_in(folder) == [["large.jpg", "small.jpg"], ["master.png", "export.jpg"]]


def test_neither_is_spare_where_each_has_something_that_the_other_lacks(folder):
    whole = scene(1, (1200, 800))
    whole.resize((450, 300)).save(folder / "small whole.png")
    whole.crop((50, 30, 1150, 770)).save(folder / "large crop.png")
    assert groups_in(folder) == []


def test_prefer_settles_ties_only(folder):
    for name in ("a", "b", "archive"):
        (folder / name).mkdir()
        scene(1).save(folder / name / f"{name}.jpg")
    scene(2).save(folder / "a/large.png")
    scene(2).resize((300, 200)).save(folder / "archive/small.png")
    with indexed(folder) as index:
        assert [group[0] for group in names(index.duplicates())] == ["a.jpg", "large.png"]
        assert names(index.duplicates(under=folder / "b")) == []
    listed = cbir_json("duplicates", "--prefer", folder / "archive", "-i", index.path)
    assert [Path(group["paths"][0]).name for group in listed] == ["large.png", "archive.jpg"]
    assert "preferred" in listed[1]["reason"]


def test_one_file_under_two_names_is_no_group(folder, tmp_path):
    scene(1).save(folder / "a.jpg")
    os.link(folder / "a.jpg", folder / "b.jpg")
    scene(2).save(folder / "c.jpg")
    shutil.copy(folder / "c.jpg", folder / "long name.jpg")
    with indexed(folder) as index:
        assert names(index.duplicates()) == [["c.jpg", "long name.jpg"]]
        (folder / "c.jpg").unlink()
        (folder / "c.jpg").symlink_to("long name.jpg")
        assert index.duplicates() == []


@pytest.mark.parametrize("content", [b"", b"something else"])
def test_a_file_that_changed_is_not_vouched_for(folder, content, caplog):
    scene(1).save(folder / "a.jpg")
    shutil.copy(folder / "a.jpg", folder / "bb.jpg")
    Image.open(folder / "a.jpg").resize((300, 200)).save(folder / "small.jpg")
    with indexed(folder) as index:
        (folder / "bb.jpg").touch()
        (folder / "a.jpg").write_bytes(content)
        assert names(index.duplicates()) == [["bb.jpg", "small.jpg"]] and "a.jpg. Run `cbir index`" in caplog.text
        (folder / "bb.jpg").write_bytes(content)
        assert index.duplicates() == []


def test_a_file_that_is_gone_is_never_the_best_copy_nor_spare(folder):
    scene(1).save(folder / "large.png")
    scene(1).resize((450, 300)).save(folder / "small.png")
    with indexed(folder) as index:
        (folder / "large.png").unlink()
        (group,) = index.duplicates()
    assert (names([group]), group.kinds, group.spare) == ([["small.png", "large.png"]], ["best", "offline"], [])


def test_pages_that_are_offline_cannot_be_told_apart_and_it_says_so(folder):
    for number in range(3):
        invoice(482910 + number, "56.20").save(folder / f"{number}.png")
    with indexed(folder) as index:
        folder.rename(folder.with_name("unplugged"))
        done = run("duplicates", "-i", index.path)
        assert done.stdout == "" and "Cannot tell whether" in done.stderr
        assert [group.kinds for group in index.duplicates(similar=True)] == [["offline", "unsure", "unsure"]]


def test_a_pan_is_no_group(folder):
    strip = scene(1, (1200, 300))
    for left in range(0, 750, 10):
        strip.crop((left, 0, left + 450, 300)).save(folder / f"{left}.jpg", quality=90)
    assert groups_in(folder) == []


@pytest.mark.parametrize("dated", [True, False])
def test_separate_shots_are_similar_and_never_spare(folder, dated):
    random, view = np.random.default_rng(0), scene(1, grain=0)
    for frame in range(5):
        still = view if dated else grainy(view, random)  # only the time or only the grain tells
        still.save(folder / f"still {frame}.jpg", quality=90, exif=camera(0, f"{frame + 1}0") if dated else b"")
        moment_later(scene(2, grain=0), random).save(folder / f"burst {frame}.jpg", quality=90)
        bird(random).save(folder / f"bird {frame}.jpg", quality=90)
    with indexed(folder) as index:
        assert index.duplicates() == []
        similar = index.duplicates(similar=True)
    assert {name.split()[0] for group in names(similar) for name in group} >= {"still", "burst"}
    assert all(set(group.kinds[1:]) == {"similar"} and not group.spare for group in similar)
    assert "take 0 bytes" in run("duplicates", "--similar", "-i", index.path).stderr


def test_an_undated_master_stands_for_one_frame_of_a_burst_at_most(folder):
    scene(1, (1200, 800)).save(folder / "large.png")
    for second in range(3):
        Image.open(folder / "large.png").resize((600, 400)).save(folder / f"{second}.jpg", exif=camera(second))
    assert [len(group) for group in groups_in(folder)] == [2]


def test_invoices_that_differ_in_one_figure_are_no_copies_but_have_them(folder):
    for number in range(10):
        invoice(482910 + number, "56.20").save(folder / f"{number}.png", compress_level=1)
    for number in (2, 5, 7):
        ImageOps.scale(invoice(482910 + number, "56.20"), 0.8).save(folder / f"{number}.jpg")
    assert groups_in(folder) == [[f"{number}.png", f"{number}.jpg"] for number in (2, 5, 7)]


def test_nothing_is_grouped_on_what_does_not_show(folder):
    for number, word in enumerate(("North", "Zebra")):
        for name, ground in (("blank", (255, 255, 255, 0)), ("marked", (0, 0, 0, 0))):
            pen = ImageDraw.Draw(logo := Image.new("RGBA", (600, 300), ground))
            pen.text((200, 80), word, "white", ImageFont.load_default(110))
            if name == "marked":
                logo.paste(scene(9, (160, 160)), (20, 70))
            logo.save(folder / f"{name} {number}.png")
        for cover, ending in enumerate(("tif", "gif", "webp", "png"), 1):
            scene(cover).save(folder / f"{number}.{ending}", save_all=True, append_images=[scene(20 + number)])
    assert groups_in(folder) == []


def test_many_saves_of_one_photo_make_one_group(folder):
    for quality in range(60, 92, 2):
        scene(1).save(folder / f"whole {quality}.jpg", quality=quality)
        scene(1).crop((30, 20, 570, 380)).save(folder / f"crop {quality}.jpg", quality=quality)
    assert [(group[0], len(group)) for group in groups_in(folder)] == [("whole 90.jpg", 32)]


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
    assert right == len(pairs) and right / 225 >= 0.97
