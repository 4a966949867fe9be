"""What differs on Windows, in tests that run on every system."""

import errno
import io
import os
import subprocess
import sys
import time
from pathlib import Path, PureWindowsPath

import pytest
from PIL import Image
from support.indexes import assert_like_new, counts
from support.pictures import picture, write_photos
from support.processes import CBIR, cbir_json

import cbir_faiss as cbir
from cbir_faiss.describing import jobs
from cbir_faiss.store import database


def test_a_killed_run_is_resumed_while_a_reader_has_the_files_mapped(photos, album):
    write_photos(album / "more", range(100, 400))
    program = (
        "from cbir_faiss.store import writer; writer.COMMIT_SECONDS = 0; import sys, time, cbir_faiss as c;"
        "c.ImageIndex(sys.argv[1]).refresh(progress=lambda _, done, total: total and done > 50 and time.sleep(600))"
    )
    with subprocess.Popen([sys.executable, "-c", program, photos.path]) as process:
        while len(photos) < 50 and process.poll() is None:
            time.sleep(0.05)
        process.kill()
    for path in photos.path.glob("*.f32"):
        with path.open("ab") as file:
            file.write(b"half a row")
    kept = photos.vectors("sch")
    assert 50 <= len(kept) < 310 and cbir_json("index", "-i", photos.path)["added"] == 310 - len(kept)
    assert_like_new(photos)


def test_drop_beside_a_reader_deletes_all_or_nothing(photos):
    photos.search(picture(1))
    done = subprocess.run([*CBIR, "drop", "--yes", "-i", photos.path], capture_output=True, text=True)
    if os.name == "nt":
        assert "nothing was deleted" in done.stderr and photos.verify() == []
        photos.close()
        cbir.ImageIndex.drop(photos.path)
    assert not photos.path.exists()


def test_a_share_that_drops_is_no_damage(photos, album, monkeypatch):
    class Dropping(io.FileIO):
        def read(self, size=-1):
            if self.tell():
                raise OSError(errno.EINVAL, "Invalid argument")
            return super().read(size)

        def readinto(self, buffer):
            raise OSError(errno.EINVAL, "Invalid argument")

    write_photos(album, [20])
    with monkeypatch.context() as patch:
        patch.setattr(jobs, "open_original", Dropping)
        report = photos.refresh()
    assert (report.failures, len(report.postponed), photos.refresh().added) == ([], 1, 1)


def test_two_files_of_one_size_and_time_swap_names(photos, album):
    first, second = paths = album / "red.bmp", album / "blue.bmp"
    for path in paths:
        Image.new("RGB", (8, 8), path.stem).save(path)
        os.utime(path, (10**9, 10**9))
    photos.refresh()
    for old, new in ((first, album / "aside"), (second, first), (album / "aside", second)):
        old.rename(new)
    assert counts(photos.refresh())["moved"] == 2
    assert Path(photos.search(Image.new("RGB", (8, 8), "red"))[0].path) == second


def test_an_index_among_the_photos_is_passed_over(album):
    with cbir.ImageIndex.create(album / "inner", "sch") as inner:
        picture(50).save(inner.path / "stray.png")
        assert inner.add(album).added == 10
    assert cbir.ImageIndex.update("outer", album, initial="sch").added == 10


@pytest.mark.parametrize(
    ("path", "uri"), [(r"\\server\share\a b", "file:////server/share/a%20b"), (r"C:\a#b", "file:///C:/a%23b")]
)
@pytest.mark.filterwarnings("ignore:pathlib.PurePath.as_uri")  # only a pure path can stand in for one of Windows
def test_a_share_is_a_path_to_sqlite(path, uri):
    assert database.uri_of(PureWindowsPath(path)) == uri
