"""`match` on an index that changes, and through the command."""

import csv
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.pictures import scene
from support.processes import cbir as run
from support.processes import cbir_json

import cbir_faiss as cbir


def part_of(seed):
    return scene(seed).crop((100, 50, 450, 330))


def sources(index, seed):
    return sorted(Path(match.path).name for match in index.match(part_of(seed)) if match.kind == "source")


@pytest.fixture
def album(tmp_path):
    (tmp_path / "album").mkdir()
    for seed in range(8):
        scene(seed).save(tmp_path / "album" / f"{seed}.jpg")
    return tmp_path / "album"


@pytest.fixture
def photos(album, tmp_path):
    with cbir.ImageIndex.create(tmp_path / "photos.cbir") as index:
        index.add(album)
        yield index


def test_it_follows_additions_edits_removals_and_compaction(photos, album):
    assert (sources(photos, 1), sources(photos, 20)) == (["1.jpg"], [])
    scene(20).save(album / "1.jpg")
    photos.refresh()
    assert (sources(photos, 1), sources(photos, 20)) == ([], ["1.jpg"])
    (before,) = photos.path.glob("*.points")
    photos.remove(album / "2.jpg", album / "3.jpg")
    (after,) = photos.path.glob("*.points")
    assert before != after and (sources(photos, 2), sources(photos, 4), photos.verify()) == ([], ["4.jpg"], [])
    photos.close()
    assert cbir.ImageIndex.drop(photos.path) == []


def test_rows_that_an_interrupted_run_left_out_of_faiss_are_found(photos, album):
    (points,) = photos.path.glob("*.points")
    earlier = points.read_bytes()
    scene(20).save(album / "20.jpg")
    photos.refresh()
    points.write_bytes(earlier)
    assert (sources(photos, 20), sources(photos, 1), photos.verify()) == (["20.jpg"], ["1.jpg"], [])


@pytest.mark.parametrize("remedy", [lambda index: index.refresh(), lambda index: index.rebuild("keypoints")])
def test_a_damaged_faiss_index_is_reported_and_done_without(photos, remedy, caplog):
    (points,) = photos.path.glob("*.points")
    with points.open("r+b") as file:
        file.seek(5000)
        file.write(bytes(64))
    (problem,) = photos.verify()
    assert "cbir rebuild --method keypoints" in problem
    assert sources(photos, 1) == ["1.jpg"] and "no FAISS index" in caplog.text
    remedy(photos)
    assert photos.verify() == []


def test_offline_photos_are_found_and_changed_ones_are_not_vouched_for(photos, album):
    original = (album / "1.jpg").read_bytes()
    (album / "1.jpg").touch()
    assert [match.kind for match in photos.match(original)] == ["identical"]
    scene(1).save(album / "1.jpg", quality=50)
    assert [match.kind for match in photos.match(original)] == ["source"]
    scene(20).save(album / "1.jpg")
    (album / "2.jpg").write_bytes(b"")
    assert photos.match(original) == sources(photos, 2) == []
    shutil.rmtree(album)
    assert [(Path(match.path).name, match.is_online) for match in photos.match(part_of(3))] == [("3.jpg", False)]


def test_a_photo_is_found_among_many_copies_of_itself(photos, album):
    for number in range(20):
        shutil.copy(album / "1.jpg", album / f"same {number}.jpg")
        scene(2).save(album / f"again {number}.jpg", quality=60 + number)
    photos.refresh()
    assert len(sources(photos, 1)) == len(sources(photos, 2)) == 21


def test_an_index_without_keypoints_names_the_command_that_adds_them(album, tmp_path):
    run("index", album, "--method", "histogram")
    assert "cbir index --method keypoints" in run("match", album / "1.jpg", status=1).stderr
    run("index", "--method", "keypoints")
    assert cbir_json("match", album / "1.jpg")[0]["matches"][0]["is_query"]
    with cbir.ImageIndex.create(tmp_path / "empty.cbir") as empty:
        assert empty.match(scene(1)) == []


def test_a_folder_gets_a_row_for_each_picture_and_nothing_is_written(photos, album, tmp_path):
    (incoming := tmp_path / "incoming" / "deep").mkdir(parents=True)
    shutil.copy(album / "1.jpg", incoming / "=a")
    part_of(2).save(incoming / "b.png")
    scene(20).save(incoming / "c.jpg")
    (incoming / "d.jpg").write_bytes(b"damaged")
    (incoming / "notes.txt").write_text("no picture")
    before = {path: path.read_bytes() for path in photos.path.iterdir() if not path.name.endswith("-shm")}
    answers = cbir_json("match", incoming.parent, "-i", photos.path)
    told = {
        Path(one["query"]).name: [match["kind"] for match in one["matches"]] or bool(one["error"]) for one in answers
    }
    assert told == {"=a": ["identical"], "b.png": ["source"], "c.jpg": False, "d.jpg": True}
    assert answers[1]["matches"][0]["path"] == str(album / "2.jpg") and len(answers[1]["matches"][0]["corners"]) == 4
    rows = list(csv.reader(run("match", "=a", ".", "--csv", "-i", photos.path, cwd=incoming).stdout.splitlines()))
    assert [row[1] for row in rows] == ["kind", "identical", "identical", "source", "none", "unreadable"] and rows[1][
        0
    ] == "'=a"
    assert "has 2 of 4 pictures; 1 could not" in run("match", incoming, "-i", photos.path).stderr
    assert "has 0 of 8" in run("match", album, "-i", photos.path).stderr  # a file is no copy of itself
    assert "missing.jpg" in run("match", tmp_path / "missing.jpg", "-i", photos.path, status=1).stderr
    assert before == {path: path.read_bytes() for path in before}


def test_a_search_imports_nothing_of_matching(photos, album):
    program = "import sys, cbir_faiss; cbir_faiss.ImageIndex(sys.argv[1]).search(sys.argv[2]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program, photos.path, album / "1.jpg"], text=True).split()
    assert "cbir_faiss.ranking" in modules and "cbir_faiss.matching" not in modules
