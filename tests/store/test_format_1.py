"""What release 0.1.0 stored, from the drawn photos beside it. It also holds the golden descriptors."""

import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from support.indexes import contents
from support.pictures import picture, shot, write_photos
from support.processes import cbir_json, unprivileged

import cbir_faiss as cbir
from cbir_faiss.store.migrations import CATALOG_SCRIPTS

STORED = Path(__file__).parents[1] / "format_1"


@pytest.fixture
def index(tmp_path):
    with cbir.ImageIndex.open(shutil.copytree(STORED / "index", tmp_path / "index")) as opened:
        yield opened


def original(photo):
    return STORED / "photos" / Path(photo.path).name


def test_it_opens_whole_and_is_searched(index):
    assert (len(index), len(index.methods), index.verify()) == (15, 12, [])
    assert [failure.path for failure in index.failures()] == ["/photos/cut.jpg"]
    assert index.info()["excluded"] == ["/photos/city-02.jpg"]
    assert index.vectors("remsf").shortlist.settings.factory == "HNSW8"
    for name in index.methods:
        (hit,) = index.search(STORED / "photos/sea-01.jpg", name, k=1)
        assert (hit.id, hit.path) == (13, "/photos/sea-01.jpg") and index.thumbnail(hit)
    assert index.search("/photos/sea-01.jpg", k=1)[0].path == "/photos/sea-02.jpg"


def test_it_can_be_written(index):
    index.relocate("/photos", STORED / "photos")
    report = index.refresh()
    assert (report.summary(), report.warnings, index.verify()) == ("15 unchanged, 1 failed, 15 completed", [], [])


def test_methods_still_give_the_stored_descriptors(index):
    """A planned change needs a new `version`, and then a golden descriptor of its own."""
    for name in index.methods:
        metric, vectors = index.method(name).metric, index.vectors(name)
        for photo in index.photos():
            stored, fresh = vectors.descriptors([photo.id])[0], cbir.describe(original(photo), name)
            if name in (
                "color-texture",
                "palette",
            ):  # another CPU's rounding can tip a patch or colour to another cluster
                assert metric.distances(fresh, [stored])[0] < 0.03, name
            else:
                np.testing.assert_allclose(fresh, stored, rtol=1e-4, atol=1e-7, err_msg=name)


def test_a_saved_metric_index_loads():
    index = cbir.MetricIndex.load(STORED / "metric-index")
    distances, ids = index.search([0, 0], 3)
    assert (ids.tolist(), distances.tolist()) == ([[30, 10, -1]], [[1, 5, np.inf]])


def results(index):
    query = STORED / "photos/sea-01.jpg"
    found = [index.search(query, name, k=99) for name in index.methods]
    return found, index.search(colors="teal", shape="landscape"), index.photos(), index.failures(), index.verify()


def test_reading_changes_nothing_and_says_what_is_lacking(index, caplog):
    files = [path for path in index.path.iterdir() if not path.name.endswith("-shm")]
    before = [path.read_bytes() for path in files]
    assert results(index)[1] and not caplog.text
    assert index.search(colors="teal", taken="2019") == index.photos(where={"a": 1}) == []
    assert "dates and cameras of 15 images have not been read" in caplog.text
    assert (index.info()["format"], index.info()["without_details"]) == (1, 15)
    assert [path.read_bytes() for path in files] == before


def test_it_opens_from_a_read_only_disk(tmp_path):
    directory = shutil.copytree(STORED / "index", tmp_path / "index")
    for path in [*directory.iterdir(), directory]:
        path.chmod(0o555)
    options = ["-i", directory, "--shape", "landscape"]
    assert len(cbir_json("search", STORED / "photos/sea-01.jpg", *options, prefix=unprivileged())) == 10
    directory.chmod(0o700)


# Kills itself at the given step of SQLite's virtual machine while it migrates.
DYING = """
import itertools, os, sys
from cbir_faiss.store import migrations
from pathlib import Path
steps, migrate = itertools.count(), migrations.migrate
def dying(connection, scripts):
    connection.execute("PRAGMA cache_size = 1")  # so that unfinished work reaches the log
    connection.set_progress_handler(lambda: next(steps) == int(sys.argv[2]) and os.kill(os.getpid(), 9), 1)
    migrate(connection, scripts)
migrations.migrate = dying
from cbir_faiss.store.writer import open_writer
with open_writer(Path(sys.argv[1])):
    print(next(steps))
"""


def test_a_kill_at_any_point_of_the_migration_changes_no_result(index, tmp_path):
    def migrated(step):
        directory = shutil.copytree(STORED / "index", tmp_path / str(step))
        return directory, subprocess.run([sys.executable, "-c", DYING, directory, str(step)], capture_output=True)

    expected, formats = results(index), set()
    steps = int(migrated(-1)[1].stdout)
    for step in {*range(0, steps, steps // 10), steps - 1}:
        directory, done = migrated(step)
        assert done.returncode == -9
        with cbir.ImageIndex.open(directory) as killed:
            formats.add(killed.info()["format"])
            assert results(killed) == expected
            killed.annotate([], {})
            assert (killed.info()["format"], results(killed)) == (2, expected)
    assert formats == {1, 2}


def test_a_refresh_reads_dates_from_headers_and_tries_failures_again(tmp_path, decoded):
    (tmp_path / "album").mkdir()
    picture(1).save(tmp_path / "album/dated.jpg", exif=shot("2019:06:01 12:00:05", "Maker", "Model"))
    (tmp_path / "album/cut.jpg").write_bytes(b"\xff\xd8\xff")
    with cbir.ImageIndex.create(tmp_path / "index", "sch") as index:
        index.add(tmp_path / "album")
        with closing(sqlite3.connect(index.path / "catalog.sqlite")) as catalog:  # as the migration leaves them
            catalog.executescript(
                "UPDATE files SET (taken, camera, details_version) = (NULL, NULL, 0); UPDATE failures SET reader = ''"
            )
        decoded.clear()
        assert (index.refresh().completed, decoded) == (1, ["cut.jpg"])
        assert index.count(taken="2019-06-01", camera="maker model") == 1
        assert (index.refresh().completed, decoded) == (0, ["cut.jpg"])


def test_a_new_column_is_one_migration(photos, album, monkeypatch):
    later = (
        *CATALOG_SCRIPTS,
        "".join(f"ALTER TABLE {table} ADD x DEFAULT 1;" for table in ("files", "methods", "roots")),
    )
    before = contents(photos)
    for module in ("reader", "writer", "migrations"):
        monkeypatch.setattr(f"cbir_faiss.store.{module}.CATALOG_SCRIPTS", later)
    with cbir.ImageIndex.open(photos.path) as index:
        assert (index.info()["format"], contents(index)) == (2, before)
        write_photos(album, [50])
        assert (index.refresh().added, index.info()["format"], index.verify()) == (1, 3, [])
