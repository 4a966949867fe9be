"""One file is one photo, however it is reached."""

import itertools
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from support.indexes import counts, ids
from support.pictures import picture, write_photos

import cbir_faiss as cbir


@pytest.fixture
def index(tmp_path):
    with cbir.ImageIndex.create(tmp_path / "index", "histogram") as created:
        yield created


def real_files(index):
    return sorted(os.path.realpath(photo.path) for photo in index.photos())


def test_a_path_that_climbs_out_of_a_root(index, tmp_path, monkeypatch):
    write_photos(tmp_path / "a", [1]), write_photos(tmp_path / "b", [2])
    monkeypatch.chdir(tmp_path / "a")
    index.add(".")
    index.add("../b")
    assert index.roots == [str(tmp_path / "a"), str(tmp_path / "b")]
    assert (index.remove("."), counts(index.add(tmp_path / "b"))) == (1, {"unchanged": 1})


@pytest.mark.parametrize("twice", [False, True])
def test_such_a_root_from_release_0_1_is_straightened(index, tmp_path, decoded, twice):
    write_photos(tmp_path / "a", [1]), write_photos(tmp_path / "b", [2])
    index.add(tmp_path / "a", tmp_path / "b", *[shutil.copytree(tmp_path / "b", tmp_path / "c")] * twice)
    with closing(sqlite3.connect(index.path / "catalog.sqlite")) as catalog, catalog:
        catalog.execute("UPDATE roots SET location = ? WHERE id = ?", (bytes(tmp_path) + b"/a/../b/", 2 + twice))
    decoded.clear()
    assert (counts(index.refresh()), decoded) == ({"unchanged": 2}, [])
    assert (index.roots, index.verify()) == ([str(tmp_path / "a"), str(tmp_path / "b")], [])


@pytest.mark.parametrize("order", list(itertools.permutations("abx")), ids="".join)
@pytest.mark.parametrize("target", ["x", "x/inner", "x/inner/0002.png"])
def test_roots_that_link_to_one_place(index, tmp_path, decoded, order, target):
    paths = [*write_photos(tmp_path / "x", [1]), *write_photos(tmp_path / "x/inner", [2])]
    (tmp_path / "a").mkdir(), (tmp_path / "b").mkdir()
    (tmp_path / "a/link").symlink_to("../x"), (tmp_path / "b/link").symlink_to(f"../{target}")
    for name in order:
        index.add(tmp_path / name)
        assert len(set(real_files(index))) == len(index)
    assert (counts(index.refresh()), index.refresh().warnings, len(decoded)) == ({"unchanged": 2}, [], 2)
    assert [photo.path for photo in index.photos()] == list(map(str, paths))


def test_hard_links_and_the_only_links_stay(index, tmp_path):
    (real,), (outside,) = write_photos(tmp_path / "a", [1]), write_photos(tmp_path / "outside", [2])
    (tmp_path / "a/hard.png").hardlink_to(real)
    for name in ("first.png", "second.png"):
        (tmp_path / "a" / name).symlink_to(outside)
    index.add(tmp_path / "a")
    assert list(ids(index)) == ["0001.png", "first.png", "hard.png"]
    (tmp_path / "a/whole").symlink_to("../outside")
    assert counts(index.refresh()) == {"moved": 1, "unchanged": 2} and "first.png" not in ids(index)


def test_a_root_that_became_a_link_to_another(index, tmp_path):
    write_photos(tmp_path / "old", [1, 2])
    index.add(tmp_path / "old", shutil.copytree(tmp_path / "old", tmp_path / "new"))
    shutil.rmtree(tmp_path / "old"), (tmp_path / "old").symlink_to("new")
    assert (counts(index.refresh()), index.roots) == ({"unchanged": 2}, [str(tmp_path / "new")])


def test_a_file_system_that_ignores_case_and_unicode_form(index, tmp_path, monkeypatch):
    """Links that no listing shows, and that `realpath` keeps, stand in for one."""
    write_photos(tmp_path / "Caf\xe9/Trip", [1, 2])
    aliases = {"cAF\xc9": "Caf\xe9", "Cafe\u0301": "Caf\xe9", "Caf\xe9/tRIP": "Trip"}
    for alias, name in aliases.items():
        (tmp_path / alias).symlink_to(name)
    listdir = os.listdir
    monkeypatch.setattr(os, "listdir", lambda path: [n for n in listdir(path) if not os.path.islink(Path(path, n))])
    monkeypatch.setattr(os.path, "realpath", lambda path, strict=False: os.path.abspath(path))
    for spelling in ("cAF\xc9", "Caf\xe9", "Cafe\u0301", "cAF\xc9/tRIP"):
        index.add(tmp_path / spelling)
        assert len(index) == index.count(tmp_path / spelling) == 2
    assert index.roots == [str(tmp_path / "Caf\xe9"), str(tmp_path / "Caf\xe9/Trip")]
    assert index.remove(tmp_path / "Cafe\u0301/tRIP/0001.png") == 1


def test_over_a_thousand_roots(index, tmp_path, monkeypatch):
    (source,) = write_photos(tmp_path / "other", [1], (4, 4))
    for number in range(1200):
        (tmp_path / f"many/{number}").mkdir(parents=True)
        (tmp_path / f"many/{number}/{number}.png").hardlink_to(source)
    index.add(tmp_path / "other", sorted((tmp_path / "many").iterdir()))
    assert index.count(tmp_path / "many") == len(index.search(picture(1), k=2000, under=tmp_path / "many")) == 1200
