import io
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings, strategies
from PIL import Image, ImageOps
from support import derived
from support.lookalikes import invoice, screenshot, text_page
from support.pictures import encoded, scene, shot, sky

import cbir_faiss as cbir

GROUNDS = [scene(900), scene(901)]


def seeded(seed):
    return np.random.default_rng(seed)


def named(matches):
    return [(Path(match.path).stem, match.kind) for match in matches]


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    folder = tmp_path_factory.mktemp("archive")
    pictures = {str(seed): scene(seed) for seed in range(24)}
    for seed in range(5):
        pictures[f"page {seed}"], pictures[f"window {seed}"] = text_page(seeded(seed)), screenshot(seeded(seed))
        pictures[f"sky {seed}"], pictures[f"marked {seed}"] = sky(seed), derived.watermarked(scene(100 + seed))
    pictures["phone"] = derived.phone_screenshot(scene(200), seeded(0), ())
    pictures["invoice"], pictures["white"] = invoice(482913, "56.20"), Image.new("RGB", (300, 200), "white")
    for name, image in pictures.items():
        image.save(
            folder / f"{name}.jpg", quality=90, exif=shot("2020:01:01 10:00:00", "Maker") if name == "7" else b""
        )
    with cbir.ImageIndex.create(tmp_path_factory.mktemp("index"), "keypoints") as index:
        index.add(folder)
        yield index


@pytest.mark.parametrize("kind", derived.KINDS)
def test_each_kind_of_picture_finds_its_source_and_nothing_else(archive, kind):
    for seed in (1, 2, 3, 300, 301):
        query = derived.as_jpeg(derived.KINDS[kind](scene(seed), seeded(seed), GROUNDS), seeded(seed))
        assert named(archive.match(query)) == ([(str(seed), "source")] if seed < 24 else [])


def test_each_photo_of_a_collage(archive):
    found = archive.match(derived.collage([scene(seed) for seed in (4, 5, 6, 7, 8, 300)], seeded(0)))
    assert sorted(named(found)) == [(name, "source") for name in "45678"]


def test_small_photos_on_a_large_sheet(archive):
    sheet = Image.new("RGB", (4000, 3000), "white")
    for seed in range(12):
        sheet.paste(scene(seed).resize((300, 200)), (200 + seed % 4 * 900, 200 + seed // 4 * 900))
    assert {name for name, _ in named(archive.match(encoded(sheet, "JPEG")))} == {str(seed) for seed in range(12)}


@settings(max_examples=12)
@given(
    strategies.integers(0, 23),
    strategies.tuples(strategies.integers(0, 250), strategies.integers(0, 150)),
    strategies.sampled_from([1, 2, 5]),
    strategies.booleans(),
)
def test_corners_are_in_the_querys_upright_pixels(archive, seed, offset, zoom, mirrored):
    (x, y), size = offset, (340 * zoom, 240 * zoom)
    part = scene(seed).crop((x, y, x + 340, y + 240)).resize(size)
    (exif := Image.Exif())[274] = 6
    stored = (ImageOps.mirror(part) if mirrored else part).rotate(90, expand=True)
    (match,) = archive.match(encoded(stored, "JPEG", exif=exif))
    expected = (np.array([(0, 0), (600, 0), (600, 400), (0, 400)]) - offset) * zoom
    expected[:, 0] = size[0] - expected[:, 0] if mirrored else expected[:, 0]
    assert np.abs(match.corners - expected).max() < 4 * zoom and match.score >= 6


def test_the_same_bytes_are_identical_however_they_are_given(archive, tmp_path):
    photo = archive.photos()[0]
    data = Path(shutil.copy(photo.path, tmp_path / "copy")).read_bytes()
    for query in (tmp_path / "copy", data, io.BytesIO(data), photo.path, photo):
        (match,) = archive.match(query)
        assert (match.id, match.kind, match.is_query) == (photo.id, "identical", query in (photo.path, photo))
        assert match.corners == ((0, 0), (600, 0), (600, 400), (0, 400))
    assert [match.kind for match in archive.match(np.asarray(Image.open(photo.path)))] == ["source"]


def test_plain_skies_are_found_as_whole_copies(archive):
    for seed in range(10):
        query = encoded(ImageOps.mirror(sky(seed)).resize((450, 300)), "JPEG", quality=70)
        assert named(archive.match(query)) == ([(f"sky {seed}", "source")] if seed < 5 else [])


def test_shared_lettering_frames_and_watermarks_are_no_match(archive):
    strangers = [draw(seeded(seed)) for draw in (text_page, screenshot) for seed in (50, 51, 52)]
    strangers += [derived.watermarked(scene(300)), derived.watermarked(sky(50))]
    strangers.append(derived.phone_screenshot(scene(301), seeded(0), ()))  # all but the photo is the same
    strangers += [invoice(482913, "58.20"), invoice(482973, "56.20")]
    assert [named(archive.match(encoded(image, "JPEG"))) for image in strangers] == [[]] * len(strangers)


def test_pages_and_windows_are_found_themselves(archive):
    pages = {"page 1": text_page(seeded(1)), "window 2": screenshot(seeded(2)), "invoice": invoice(482913, "56.20")}
    for name, image in pages.items():
        assert named(archive.match(encoded(ImageOps.scale(image, 0.8), "JPEG"))) == [(name, "source")]


def test_a_later_shot_of_the_same_view_is_a_scene(archive):
    for time, kind in (("10:00:00", "source"), ("10:00:01", "scene")):
        assert named(archive.match(encoded(scene(7), "JPEG", exif=shot(f"2020:01:01 {time}", "Maker")))) == [
            ("7", kind)
        ]


@pytest.mark.parametrize("size", [(1, 1), (3, 900), (4000, 2), (20, 20), (600, 400)])
def test_blank_tiny_and_thin_queries_match_nothing(archive, size):
    assert archive.match(Image.new("RGB", size, "white")) == archive.match(scene(300).resize(size)) == []


def test_a_filter_only_narrows(archive):
    sheet = derived.collage([scene(seed) for seed in (4, 5, 6, 7)], seeded(0))
    assert archive.match(sheet, taken=2020) == [match for match in archive.match(sheet) if match.taken] != []


def test_real_photos(data, tmp_path):
    random, wang = seeded(5), sorted((data / "wang1000").rglob("*.jpg"))[::5]
    views = np.reshape(sorted((data / "ukbench200").rglob("*.jpg")), (-1, 4))[:25]
    (tmp_path / "held").mkdir()
    for path in [*wang[::2], *views[:, 0]]:
        shutil.copy(path, tmp_path / "held")
    edits = [*derived.KINDS.values()] * 29
    made = [
        derived.as_jpeg(edit(Image.open(path), random, GROUNDS), random)
        for edit, path in zip(edits, wang, strict=False)
    ]
    with cbir.ImageIndex.create(tmp_path / "index", "keypoints") as index:
        index.add(tmp_path / "held")
        answers, shots = index.match_many(made), index.match_many(views[:, 1:].ravel().tolist())
    found = [named(answer.matches)[:1] == [(path.stem, "source")] for answer, path in zip(answers, wang, strict=True)]
    assert np.mean(found[::2]) >= 0.97 and not any(answer.is_held for answer in answers[1::2])
    kinds = [kind for answer in shots for _, kind in named(answer.matches)]
    assert kinds.count("scene") >= 35 and kinds.count("source") <= 2


def test_a_burst_in_which_the_animals_move_is_a_scene(data, tmp_path):
    for name in ("726", "797", "768", "791", "786"):
        shutil.copy(data / "wang1000" / "horses" / f"{name}.jpg", tmp_path)
    with cbir.ImageIndex.create(tmp_path / "index", "keypoints") as index:
        index.add(tmp_path)
        answers = index.match_many(data / "wang1000" / "horses" / f"{n}.jpg" for n in (716, 727, 760, 763, 769))
    assert [answer.matches[0].kind for answer in answers] == ["scene"] * 5
