"""Seeded damage to every file: no traceback, no wrong result that `verify` passes, and a remedy that works."""

import contextlib
import json
import os
import random
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from support.pictures import picture, shot
from support.processes import cbir_json

import cbir_faiss as cbir


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    base = tmp_path_factory.mktemp("damage")
    (base / "album").mkdir()
    for seed in range(40):
        picture(seed, (160, 120)).save(base / f"album/{seed}.jpg", exif=shot(f"{2000 + seed}:01:01 10:00:00", "A", "B"))
    picture(1, (80, 60)).save(base / "album/copy.png")
    with cbir.ImageIndex.create(base / "index", ["sch", "histogram"]) as index:
        index.add(base / "album")
        index.remove(base / "album/39.jpg"), index.rebuild("sch", factory="HNSW8")
        return base, answers(index)


def answers(index):
    def plain(photos):
        return [(one.path, one.width, one.height, one.size, one.taken, one.camera) for one in photos]

    first = index.photos()[0]
    return (
        [[(hit.path, hit.distance) for hit in index.search(first, name, k=99)] for name in ("sch", "histogram")],
        plain(index.search(picture(5), "sch", taken="2003..2020")),
        plain(index.photos()),
        [index.thumbnail(photo) for photo in index.photos()],
        [plain(group) for group in index.duplicates()],
        index.info()["excluded"],
    )


def damage(path, chance):
    data, kind = bytearray(path.read_bytes()), chance.choice(["zeros"] * 4 + ["flip"] * 4 + ["cut", "delete"])
    # Most of a small database is unused, so the place is chosen among the bytes that hold something.
    at = chance.choice(np.flatnonzero(np.frombuffer(data, np.uint8)).tolist())
    if kind == "zeros":
        data[at : at + 64] = bytes(len(data[at : at + 64]))
    elif kind == "flip":
        data[at] ^= 1 << chance.randrange(8)
    path.write_bytes(data[:at] if kind == "cut" else data)
    if kind == "delete":
        path.unlink()


def complaint(directory):
    """What `verify` says first, once every question has been asked."""
    try:
        with cbir.ImageIndex.open(directory) as index:
            with contextlib.suppress(cbir.CbirError):
                answers(index), json.dumps(index.info(), allow_nan=False)
            return next(iter(index.verify()), None)
    except cbir.CbirError as error:
        return str(error)


SEEDS = int(os.environ.get("CBIR_DAMAGE_SEEDS", 12))


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("pattern", ["catalog.sqlite", "thumbnails.sqlite", "sch.*.f32", "sch.*.ids", "sch.*.faiss"])
def test_damage(sound, tmp_path, decoded, pattern, seed):
    base, expected = sound
    directory = shutil.copytree(base / "index", tmp_path / "index")
    damage(next(directory.glob(pattern)), random.Random(f"{pattern} {seed}"))
    remedy = (message := complaint(directory)) and re.search(r"`cbir (\w+)", message)[1]
    if remedy == "drop":
        assert pattern == "catalog.sqlite"
        cbir.ImageIndex.drop(directory)
        assert cbir.ImageIndex.update(directory, base / "album", initial="sch").added == 41
        return
    with cbir.ImageIndex.open(directory) as index:
        if remedy:
            {"repair": index.repair, "index": index.refresh, "rebuild": index.rebuild}[remedy]()
        assert (index.verify(), answers(index)) == ([], expected)
    assert not decoded or pattern not in ("sch.*.ids", "sch.*.faiss")


def test_one_damaged_thumbnail_costs_one_decode(sound, tmp_path, decoded):
    with cbir.ImageIndex.open(shutil.copytree(sound[0] / "index", tmp_path / "index")) as index:
        middle, path = index.thumbnail(index.photos()[3])[-300:-240], index.path / "thumbnails.sqlite"
        index.close()
        path.write_bytes(path.read_bytes().replace(middle, bytes(60)))
        assert index.verify() == ["1 thumbnail cannot be read. Run `cbir repair`."]
        assert (cbir_json("repair", "-i", index.path)["completed"], index.verify()) == (1, [])


@pytest.mark.parametrize("name", ["thumbnails.sqlite", "sch.3fe74fbaf5a122cb.ids"])
def test_zeros_in_format_1(tmp_path, name):
    stored = Path(__file__).parents[1] / "format_1"
    with cbir.ImageIndex.open(shutil.copytree(stored / "index", tmp_path / "index")) as index:
        path, photo = index.path / name, index.photos()[3]
        lost = index.thumbnail(photo)[-300:-240] if name == "thumbnails.sqlite" else path.read_bytes()[8:24]
        index.close()
        path.write_bytes(path.read_bytes().replace(lost, bytes(len(lost))))
        assert "`cbir repair`" in complaint(index.path)
        index.relocate("/photos", stored / "photos"), index.repair()
        assert index.verify() == [] and len(index.search(photo, "sch", k=99)) == 14


def test_with_the_catalog_lost_the_remedy_works(photos, album):
    photos.close()
    (photos.path / "catalog.sqlite").unlink()
    with pytest.raises(cbir.StorageError, match="run `cbir drop`"):
        cbir.ImageIndex.update(photos.path, album)
    assert cbir.ImageIndex.drop(photos.path) == [] and not photos.path.exists()
