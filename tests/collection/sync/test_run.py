import os
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule
from support.indexes import assert_like_new, counts, ids
from support.pictures import encoded, picture, write_photos
from support.processes import cbir_json, unprivileged

import cbir_faiss as cbir
from cbir_faiss.images import formats


def test_a_refresh_decodes_only_new_and_changed_files(photos, album, decoded):
    before = ids(photos)
    write_photos(album, [50])
    picture(51).save(album / "0001.png")
    (album / "0002.png").unlink()
    (album / "0003.png").rename(album / "trip" / "renamed.png")
    os.utime(album / "0004.png", (1, 1))
    assert counts(photos.refresh()) == {"added": 1, "updated": 1, "moved": 1, "removed": 1, "unchanged": 7}
    assert sorted(decoded) == ["0001.png", "0050.png"]
    assert (ids(photos)["renamed.png"], ids(photos)["0001.png"]) == (before["0003.png"], before["0001.png"])
    assert counts(photos.refresh()) == {"unchanged": 10}
    assert_like_new(photos)


def test_files_that_swap_or_shift_names_keep_their_descriptors(tmp_path, decoded):
    a, b, c, d = paths = write_photos(tmp_path / "scans", range(4), suffix="bmp")
    for path in paths:
        os.utime(path, (1, 1))  # the same size and time: only the content tells them apart
    with cbir.ImageIndex.create(tmp_path / "i", "histogram") as index:
        index.add(tmp_path / "scans")
        before = ids(index)
        decoded.clear()
        a.rename(tmp_path / "aside"), b.rename(a), (tmp_path / "aside").rename(b), d.rename(c)
        assert counts(index.refresh()) == {"moved": 3, "removed": 1}
        assert not decoded
        assert ids(index) == {a.name: before[b.name], b.name: before[a.name], c.name: before[d.name]}
        assert_like_new(index)


def test_ids_survive_compaction_and_are_never_reused(photos, album):
    before, files = ids(photos), set(photos.path.glob("*.f32"))
    shutil.rmtree(album / "trip")
    assert photos.refresh().removed == 4
    assert not files & set(photos.path.glob("*.f32"))
    write_photos(album, [60])
    photos.refresh()
    after = ids(photos)
    assert after.pop("0060.png") > max(before.values())
    assert after.items() < before.items()
    assert_like_new(photos)


def test_adding_a_method_computes_only_that_method(photos, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(type(cbir.get_method("remsf")), "describe", None)
        report = photos.refresh(methods=["annular"])
    assert (counts(report), report.warnings) == ({"unchanged": 10, "completed": 10}, [])
    assert photos.methods == ["remsf", "sch", "annular"]
    assert_like_new(photos)


def test_dropping_a_method(photos):
    assert cbir_json("index", "--drop-method", "sch", "-i", photos.path)["unchanged"] == 10
    assert photos.methods == ["remsf"] and not list(photos.path.glob("sch.*"))
    for name, message in {"sch": "holds no method", "remsf": "at least one method"}.items():
        with pytest.raises(cbir.CbirError, match=message):
            photos.drop_method(name)
    assert photos.refresh(methods="sch", drop="remsf").completed == 10
    assert_like_new(photos)


def test_parameters_are_recorded_and_never_mixed(album, tmp_path):
    coarse = cbir.get_method("sch", levels=(4, 2, 2))
    cbir.ImageIndex.create(tmp_path / "i", [coarse]).add(album)
    with cbir.ImageIndex.open(tmp_path / "i") as index:
        assert index.method("sch") == coarse
        assert index.search(picture(3), k=1)[0].path == str(album / "0003.png")
        with pytest.raises(cbir.CbirError, match="--redo sch"):
            index.refresh(methods=[cbir.get_method("sch")])
        assert index.refresh(methods=[cbir.get_method("sch")], redo=["sch"]).completed == 10
        assert_like_new(index)


def test_another_version_of_a_method_keeps_its_data_until_redone(photos, album, monkeypatch):
    monkeypatch.setattr(type(cbir.get_method("sch")), "version", 99)
    write_photos(album, [70])
    assert "another version" in photos.refresh().warnings[0]
    assert len(photos.search(album / "0001.png", "sch", k=99)) == 9
    with pytest.raises(cbir.StorageError, match="--redo sch"):
        photos.search(picture(1), "sch")
    photos.refresh(redo=["sch"])
    assert_like_new(photos)


class TestFilesThatAreNotIndexed:
    def test_failures_are_listed_and_wait_for_a_change(self, photos, album, decoded):
        whole = encoded(picture(20, (300, 200)), "JPEG")
        (album / "cut.JPG").write_bytes(whole[:2000])
        (album / "shot.NEF").write_bytes(b"an unknown camera's")
        (album / "layers.psd").write_bytes(b"8BPS")
        (album / "notes.txt").write_text("BMW for sale")
        (album / "no extension").write_bytes(whole)
        assert counts(photos.refresh()) == {"added": 1, "unchanged": 10, "failed": 1, "skipped": 2}
        assert [(Path(one.path).name, one.reason) for one in photos.failures()] == [
            ("cut.JPG", "the file is cut short"),
            ("layers.psd", ".psd files are not read"),
            ("shot.NEF", "such .nef files are not read"),
        ]
        decoded.clear()
        assert counts(photos.refresh()) == {"unchanged": 11, "failed": 1, "skipped": 2}
        assert not decoded
        (album / "cut.JPG").write_bytes(whole)
        (album / "layers.psd").unlink()
        assert counts(photos.refresh()) == {"added": 1, "unchanged": 11, "skipped": 1}

    def test_a_photo_that_breaks_leaves_the_results(self, photos, album):
        (album / "0001.png").write_bytes(b"")
        assert counts(photos.refresh()) == {"removed": 1, "unchanged": 9, "failed": 1}
        assert_like_new(photos)

    def test_heic_waits_for_its_extra(self, photos, album, monkeypatch):
        import pillow_heif

        pillow_heif.from_pillow(picture(30)).save(album / "phone.HEIC")
        with monkeypatch.context() as patch:
            patch.setattr(formats, "_is_installed", lambda module: module != "pillow_heif")
            report = photos.refresh()
        assert report.skipped == 1 and 'pip install "cbir-faiss[heic]"' in report.failures[0].reason
        assert counts(photos.refresh()) == {"added": 1, "unchanged": 10}

    def test_housekeeping_links_and_pipes(self, album, tmp_path):
        for folder in (".hidden", "@eaDir"):
            write_photos(album / folder, [40])
        write_photos(tmp_path / "beside", [41])
        write_photos(tmp_path / "linked", [42])
        shutil.copy(album / "0001.png", album / "._0001.png")
        os.mkfifo(album / "pipe.jpg")
        links = {"broken.jpg": "nowhere", "self": "self", "up": "..", "again": "trip", "twin.png": "0001.png"}
        for name, target in (
            links | {"out1": "../linked", "out2": "../linked", "annexed.png": ".hidden/0040.png"}
        ).items():
            (album / name).symlink_to(target)
        (tmp_path / "linked" / "loop").symlink_to(".")
        with cbir.ImageIndex.create(album / "inside", "histogram") as index:
            shutil.copy(album / "0001.png", index.path)
            report = index.add(album)
            assert (counts(report), report.offline) == ({"added": 12}, [])
            assert index.photo(album / "out1" / "0042.png") and index.photo(album / "annexed.png")
            assert counts(index.refresh()) == {"unchanged": 12}


@pytest.mark.parametrize("order", [1, -1])
def test_overlapping_roots_index_a_file_once(album, tmp_path, decoded, order):
    (tmp_path / "alias").symlink_to(album)
    with cbir.ImageIndex.create(tmp_path / "i", "histogram") as index:
        for folder in [album / "trip", album, tmp_path / "alias", f"{album}/"][::order]:
            index.add(folder)
        assert len(index) == len(decoded) == 10
        assert counts(index.refresh()) == {"unchanged": 10}


class TestOffline:
    @pytest.mark.parametrize("empty", [False, True])
    def test_a_missing_or_empty_root_keeps_everything(self, photos, album, empty):
        before = photos.search(album / "0001.png")
        album.rename(album.with_name("away"))
        if empty:
            album.mkdir()
            (album / ".DS_Store").write_bytes(b"x")
        report = photos.refresh(methods=["msf"])
        assert (counts(report), report.offline) == ({}, [str(album)])
        assert "offline" in report.warnings[0]
        assert photos.search(album / "0001.png") == before
        assert photos.thumbnail(before[0]).startswith(b"\xff\xd8")
        assert len(photos.search(before[0], crop=(0, 0, 20, 20))) == 9
        shutil.rmtree(album, ignore_errors=True)
        album.with_name("away").rename(album)
        assert counts(photos.refresh()) == {"unchanged": 10, "completed": 10}

    def test_a_renamed_root_that_is_added_again_is_pointed_out(self, photos, album):
        assert photos.add(shutil.copytree(album, album.with_name("backup"))).warnings == []
        (warning,) = photos.add(album.rename(album.with_name("renamed"))).warnings
        assert warning.startswith(f"{album.with_name('renamed')} holds the photos of {album}, which is offline")

    def test_a_link_to_an_unplugged_drive_keeps_its_photos(self, photos, album, tmp_path):
        write_photos(tmp_path / "drive", [80])
        (album / "drive").symlink_to(tmp_path / "drive")
        photos.refresh()
        shutil.rmtree(tmp_path / "drive")
        assert (photos.refresh().offline, len(photos)) == ([str(album / "drive")], 11)

    @pytest.mark.parametrize(("folder", "mode"), [("trip", 0o000), ("trip", 0o400), (".", 0o000)])
    def test_an_unreadable_folder_keeps_its_photos(self, photos, album, folder, mode):
        (album / folder).chmod(mode)
        report = cbir_json("index", "--index", photos.path, prefix=unprivileged())
        (album / folder).chmod(0o700)
        assert (report["removed"], report["offline"], len(photos)) == (0, [str(album / folder)], 10)

    def test_a_locked_file_is_reported_and_tried_again(self, photos, album):
        (locked,) = write_photos(album, [81])
        locked.chmod(0), (album / "0001.png").chmod(0)
        report = cbir_json("index", "--index", photos.path, prefix=unprivileged())
        assert (report["failed"], len(report["postponed"]), len(photos)) == (1, 1, 10)
        locked.chmod(0o600), (album / "0001.png").chmod(0o600)
        assert counts(photos.refresh()) == {"added": 1, "unchanged": 10}


class TestRemoveAndRelocate:
    def test_removed_paths_stay_out_until_named_again(self, photos, album):
        write_photos(album / "trip2", [90])
        photos.refresh()
        assert photos.remove(album / "trip", album / "0001.png") == 5
        assert counts(photos.add(album)) == {"unchanged": 6}
        assert photos.add(album / "0001.png", album / "trip").added == 5
        assert photos.roots == [str(album)]
        assert (photos.remove(album), photos.roots, len(photos)) == (11, [], 0)
        assert len(list(album.rglob("*.png"))) == 11 and photos.verify() == []

    def test_wrong_paths_change_nothing(self, photos, album, tmp_path):
        for message, call in {
            "none of the index's folders": lambda: photos.remove(album / "0001.png", tmp_path / "other"),
            "nothing at": lambda: photos.remove(album / "typo"),
            "does not exist": lambda: photos.add(tmp_path / "typo"),
            "is a file": lambda: photos.relocate(album / "trip", album / "0001.png"),
            "nothing to move": lambda: photos.relocate(tmp_path / "typo", album),
            "already has photos": lambda: photos.relocate(album / "trip", album),
        }.items():
            with pytest.raises(cbir.CbirError, match=message):
                call()
        assert (counts(photos.refresh()), photos.roots) == ({"unchanged": 10}, [str(album)])

    @pytest.mark.parametrize(
        ("old", "new"),
        [("album", "disk"), ("album/trip", "album/2024"), ("album/trip", "outside"), ("album", "album/in")],
    )
    def test_relocating_decodes_nothing(self, photos, tmp_path, decoded, old, new):
        photos.remove(tmp_path / "album/trip/0009.png")
        before = ids(photos)
        shutil.copytree(tmp_path / old, tmp_path / "copy")
        shutil.rmtree(tmp_path / old)
        shutil.move(tmp_path / "copy", tmp_path / new)
        assert photos.relocate(tmp_path / old, tmp_path / new) == (9 if old == "album" else 3)
        assert all(os.path.exists(photo.path) for photo in photos.photos())
        report = photos.refresh()
        assert (counts(report), report.offline, decoded, ids(photos)) == ({"unchanged": 9}, [], [], before)

    def test_relocating_an_index_from_another_system(self, photos, album):
        with closing(sqlite3.connect(photos.path / "catalog.sqlite")) as catalog, catalog:
            catalog.execute("UPDATE roots SET location = ?", [b"Q:/Pictures/"])
        assert photos.relocate("Q:\\Pictures", album) == 10
        assert counts(photos.refresh()) == {"unchanged": 10}


class Album(RuleBasedStateMachine):
    """Few names and few pictures, so that copies, swaps and overwrites are common."""

    names = st.sampled_from(["a.bmp", "b.bmp", "c.bmp", "d/a.bmp", "d/b.bmp", "d/e/a.bmp"])

    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp()).resolve()
        self.root = self.folder / "root"
        write_photos(self.root, [100])  # an empty root would be offline
        (self.root / "d" / "e").mkdir(parents=True)
        self.index = cbir.ImageIndex.create(self.folder / "i", ["histogram"])
        self.index.add(self.root)

    @rule(name=names, seed=st.integers(0, 4))
    def add_or_edit(self, name, seed):
        (self.root / name).write_bytes(encoded(picture(seed), "BMP")[: None if seed else 200])

    @rule(old=names, new=names)
    def move(self, old, new):
        if (self.root / old).exists():
            (self.root / old).replace(self.root / new)

    @rule(name=names)
    def delete(self, name):
        (self.root / name).unlink(missing_ok=True)

    @rule()
    def reopen(self):
        self.index.close()
        self.index = cbir.ImageIndex.open(self.folder / "i")

    @precondition(lambda self: "sch" not in self.index.methods)
    @rule()
    def add_method(self):
        self.index.refresh(methods=["sch"])

    @rule()
    def refresh(self):
        self.index.refresh()
        assert_like_new(self.index)

    def teardown(self):
        self.refresh()
        shutil.rmtree(self.folder)


TestAlbum = Album.TestCase
TestAlbum.settings = settings(stateful_step_count=30, max_examples=30)
