"""Upkeep loses nothing and leaks nothing."""

import shutil
import sqlite3
import time
from contextlib import closing

import pytest
from support.indexes import assert_like_new, contents, ids
from support.pictures import write_photos
from support.processes import cbir as run

import cbir_faiss as cbir


class TestRedo:
    @pytest.fixture
    def drive(self, photos, tmp_path):
        write_photos(tmp_path / "drive", range(20, 24))
        photos.add(tmp_path / "drive")
        return tmp_path / "drive"

    def test_naming_one_root_redoes_all(self, photos, album, drive):
        assert photos.add(album, methods=cbir.get_method("remsf", regions=2), redo="remsf").completed == 14
        assert len(contents(photos)["remsf"]) == 14 and photos.verify() == []

    def test_what_is_unplugged_keeps_its_descriptors(self, photos, drive):
        before = contents(photos)
        drive.rename(drive.with_name("away"))
        assert "4 images could not be read again" in photos.refresh(redo="sch").warnings[-1]
        assert (contents(photos), photos.verify()) == (before, [])

    def test_other_parameters_wait_for_what_is_unplugged(self, photos, drive):
        before = contents(photos)
        drive.rename(drive.with_name("away"))
        done = run("index", "--redo", "remsf", "--param", "remsf.regions=2", "-i", photos.path, status=1)
        assert "4 images cannot be read now" in done.stderr and contents(photos) == before

    def test_a_drive_that_goes_halfway(self, photos, drive):
        def unplug(stage, done, total):
            if stage == "Describing again" and drive.exists():
                drive.rename(drive.with_name("away"))

        before = contents(photos)
        with pytest.raises(cbir.StorageError, match="stay as they are"):
            photos.refresh(methods=cbir.get_method("remsf", regions=2), redo="remsf", progress=unplug)
        assert contents(photos) == before


class TestWhatWasRemoved:
    @pytest.fixture
    def secret(self, photos, album):
        write_photos(album / "2020/secret", [30, 31]), write_photos(album / "2020", [32])
        photos.refresh()
        assert photos.remove(album / "2020/secret") == 2
        return album / "2020/secret"

    @pytest.mark.parametrize("forgotten", [False, True], ids=["", "from format 1"])
    @pytest.mark.parametrize(
        ("old", "new", "found"),
        [
            ("2020", "2021", "2021/secret"),
            ("2020/secret", "hidden", "hidden"),
            ("2020/secret", "trip/secret", "trip/secret"),
        ],
    )
    def test_stays_out_after_a_rename(self, photos, album, secret, old, new, found, forgotten):
        if forgotten:
            with closing(sqlite3.connect(photos.path / "catalog.sqlite")) as catalog:
                catalog.executescript("DELETE FROM withheld; UPDATE excluded SET inode = NULL")
            photos.refresh()
        write_photos(secret, [33])
        (album / old).rename(album / new)
        for _ in range(2):
            assert (photos.refresh().added, len(photos)) == (0, 11)
        assert photos.info()["excluded"] == [str(album / found)]
        assert photos.add(album / found).added == 3

    def test_stays_out_after_a_move_to_another_drive(self, photos, album, secret, tmp_path):
        write_photos(secret, [33])
        shutil.copytree(album / "2020", tmp_path / "drive/2020"), shutil.rmtree(album / "2020")
        assert photos.add(tmp_path / "drive").added == 1

    def test_single_files_stay_out_but_not_their_new_neighbours(self, photos, album, secret):
        (secret / "0030.png").rename(album / "trip/renamed.png"), (secret / "0031.png").rename(album / "0031.png")
        write_photos(album, [34])
        assert (photos.refresh().added, len(photos)) == (1, 12)
        assert photos.add(album / "0031.png").added == 1

    def test_naming_its_new_place_lets_it_in(self, photos, album, secret):
        assert photos.add(secret.rename(album / "shown")).added == 2

    def test_copies_are_photos_of_their_own(self, photos, album, secret):
        shutil.copy(secret / "0030.png", album / "chosen.png")
        shutil.copytree(album / "trip", album / "backup/trip")
        assert photos.refresh().added == 5
        photos.remove(album / "backup")
        shutil.copytree(album / "trip", album / "again/trip"), shutil.rmtree(album / "backup")
        assert photos.refresh().added == 4

    def test_leaves_no_thumbnail_behind(self, photos, album):
        thumbnail = photos.thumbnail(photos.photo(album / "0001.png"))
        photos.remove(album / "0001.png")
        assert not any(thumbnail[-200:] in path.read_bytes() for path in photos.path.iterdir())


class TestWhenMostOfAFolderVanishes:
    @pytest.fixture
    def away(self, photos, album, tmp_path):
        for name in "xy":
            shutil.copy(album / "0001.png", album / f"{name}.png")
        photos.refresh()
        return shutil.copytree(album, tmp_path / "away")

    def vanish(self, album):
        for path in album.glob("*.png"):
            path.unlink()

    @pytest.mark.parametrize("kind", ["half synced", "another drive", "cut short"])
    def test_it_returns_with_its_ids_and_without_decoding(self, photos, album, away, decoded, kind):
        before, found = ids(photos), contents(photos)
        if kind == "half synced":
            self.vanish(album)
        elif kind == "another drive":
            shutil.rmtree(album), write_photos(album / "theirs", [40])
        for path in album.glob("*.png") if kind == "cut short" else ():
            path.write_bytes(b"")
        report = photos.refresh()
        assert report.held == report.removed == photos.info()["held"] >= 8
        assert kind == "cut short" or "held for 30 days" in report.warnings[0]
        assert len(photos) == len(photos.photos()) == photos.count(shape="landscape") == len(list(album.glob("*/*")))
        assert_like_new(photos)
        shutil.rmtree(album), shutil.copytree(away, album), decoded.clear()
        assert (photos.refresh().returned, decoded) == (report.held, [])
        assert (ids(photos), contents(photos), photos.verify()) == (before, found, [])

    def test_a_link_to_an_empty_mount_point(self, photos, album, tmp_path):
        write_photos(tmp_path / "mount", range(50, 55))
        (album / "drive").symlink_to(tmp_path / "mount")
        photos.refresh()
        (tmp_path / "mount").rename(tmp_path / "away"), (tmp_path / "mount").mkdir()
        assert photos.refresh().warnings[0].startswith(f"5 of the 5 photos in {album / 'drive'} have vanished")

    def test_it_is_forgotten_after_30_days(self, photos, album, away, monkeypatch):
        self.vanish(album), photos.refresh()
        now = time.time()
        for days, held in ((29, 8), (31, 0)):
            monkeypatch.setattr(time, "time", lambda days=days: now + days * 86_400)
            photos.refresh()
            assert (photos.info()["held"], photos.verify()) == (held, [])

    def test_remove_forgets_it_at_once(self, photos, album, away):
        self.vanish(album), photos.refresh()
        assert (photos.remove(album / "x.png"), photos.remove(album), photos.info()["held"]) == (1, 11, 0)


@pytest.mark.parametrize("exists", [False, True])
def test_a_new_index_is_private(album, tmp_path, exists):
    if exists:
        (tmp_path / "index").mkdir(0o755)
    with cbir.ImageIndex.create(tmp_path / "index", "sch") as index:
        index.add(album), index.rebuild("sch", factory="Flat")
        assert {path.name for path in [index.path, *index.path.iterdir()] if path.stat().st_mode & 0o077} == set()
