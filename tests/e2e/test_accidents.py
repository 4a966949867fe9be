"""Kills, full disks, damage and concurrency, with real processes."""

import json
import os
import random
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import psutil
import pytest
from support.indexes import assert_like_new, contents
from support.pictures import picture, write_photos
from support.processes import CBIR, cbir_json, unprivileged
from support.processes import cbir as run

import cbir_faiss as cbir
from cbir_faiss.store.writer import open_writer

# The real command, but committing often and building FAISS early, so that kills land in every phase.
EAGER = """
import sys
from cbir_faiss import cli, describe_all, index
from cbir_faiss.store import writer
from cbir_faiss.index import building, staleness
import numpy
writer.COMMIT_SECONDS = 0.01
staleness.EXACT_BELOW = 200
describe_all(numpy.zeros((8, 8, 3), "uint8"), ["sch", "row-col-mean"])
print(flush=True)
cli.main()
"""


def start_indexing(directory, folder):
    arguments = ["index", str(folder), "--index", str(directory), "-m", "sch", "-m", "row-col-mean"]
    process = subprocess.Popen(
        [sys.executable, "-c", EAGER, *arguments], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )
    process.stdout.readline()
    return process


@pytest.fixture(scope="module")
def changed_album(tmp_path_factory):
    """An index, then additions, edits, moves and enough deletions to compact; and what a whole run gives."""
    base = tmp_path_factory.mktemp("accidents")
    paths = write_photos(base / "album", range(260))
    assert start_indexing(base / "before", base / "album").wait() == 0
    for number, path in enumerate(paths[:160]):
        if number < 70:
            path.unlink()
        elif number < 120:
            path.rename(path.with_stem(f"moved {number}"))
        else:
            picture(1000 + number).save(path)
    write_photos(base / "album" / "new", range(300, 600))
    shutil.copytree(base / "before", base / "after")
    process = start_indexing(base / "after", base / "album")
    started = time.monotonic()
    process.stdout.readline()
    seconds = time.monotonic() - started
    assert process.wait() == 0
    with cbir.ImageIndex.open(base / "after") as index:
        return base, seconds, contents(index)


@pytest.mark.parametrize("seed", range(60))
def test_a_kill_at_any_moment_loses_nothing(changed_album, tmp_path, seed):
    base, seconds, expected = changed_album
    directory = tmp_path / "index"
    if seed % 4:
        shutil.copytree(base / "before", directory)
    process = start_indexing(directory, base / "album")
    time.sleep(seconds * random.Random(seed).random() ** 2)
    process.send_signal(signal.SIGINT if seed % 6 == 0 else signal.SIGKILL)
    messages = process.communicate(timeout=120)[1]
    assert process.returncode != 130 or b"Traceback" not in messages
    with cbir.ImageIndex.create(directory, ["sch", "row-col-mean"], exist_ok=True) as index:
        assert index.verify() == []
        assert len(contents(index)["sch"]) == len(index)
        index.add(base / "album")
        assert contents(index) == expected
        assert index.verify() == []


def test_searches_during_a_run_see_whole_commits(changed_album, tmp_path):
    base, _, expected = changed_album
    for attempt in range(5):  # on a busy machine, a whole run can pass between two searches
        with cbir.ImageIndex.open(shutil.copytree(base / "before", tmp_path / str(attempt))) as index:
            distances = {distance for _, distance in contents(index)["sch"] + expected["sch"]}
            process, sizes = start_indexing(index.path, base / "album"), set()
            while process.poll() is None:
                hits = index.search(picture(777), "sch", k=1000)
                assert len({hit.path for hit in hits}) == len(hits) >= 190
                assert {hit.distance for hit in hits} <= distances
                sizes.add(len(hits))
            assert contents(index) == expected
        if len(sizes) > 2:
            return
    pytest.fail("no search met a run halfway")


def test_a_second_writer_is_told(photos):
    with open_writer(photos.path):
        for command in (["index"], ["drop", "--yes"]):
            assert "Another process is writing" in run(*command, "--index", photos.path, status=1).stderr
        assert len(photos.search(picture(1))) == 10


def require_mounts(folder):
    if subprocess.run(["sh", "-c", f"unshare -rm mount -t tmpfs none {folder}"], capture_output=True).returncode:
        pytest.skip("this machine cannot mount a small disk in a private namespace")


def test_a_drive_mounted_inside_a_root_goes_offline(photos, album):
    require_mounts(album)
    (album / "drive").mkdir()
    script = 'mount -t tmpfs none drive; cp trip/* drive; "$@" index -i ../photos.cbir'
    subprocess.run(["unshare", "-rm", "sh", "-c", script, "sh", *CBIR], cwd=album, check=True)
    assert (photos.refresh().offline, len(photos)) == ([str(album / "drive")], 14)


@pytest.mark.parametrize("kilobytes", [160, 400, 900, 1500, 2000])
def test_a_full_disk(changed_album, tmp_path, kilobytes):
    require_mounts(tmp_path)
    base, _, expected = changed_album
    (tmp_path / "disk").mkdir()
    script = (
        f'mount -t tmpfs -o size={kilobytes}k none disk; "$@" index {base}/album -i disk/i -m sch -m row-col-mean; '
        'echo $?; cp -r disk/i left; "$@" verify -i disk/i --json'
    )
    done = subprocess.run(
        ["unshare", "-rm", "sh", "-c", script, "sh", *CBIR], cwd=tmp_path, capture_output=True, text=True
    )
    status, verdict = done.stdout.split("\n", 1)
    assert status == "1" and "free space" in done.stderr and "Traceback" not in done.stderr
    assert json.loads(verdict)["ok"]
    with cbir.ImageIndex.open(tmp_path / "left") as index:
        index.add(base / "album")
        assert contents(index) == expected


@pytest.mark.parametrize("state", ["closed", "killed", "killed after its logs' headers", "without its log"])
def test_a_read_only_copy_can_be_searched(changed_album, tmp_path, state):
    base, _, _ = changed_album
    directory = shutil.copytree(base / "before", tmp_path / "index")
    if state == "killed":
        process = start_indexing(directory, base / "album")
        while process.poll() is None and (directory / "catalog.sqlite-wal").stat().st_size < 100_000:
            time.sleep(0.002)
        process.kill(), process.wait()
    if state == "killed after its logs' headers":
        for path in directory.glob("*.sqlite"):
            with closing(sqlite3.connect(shutil.copy(path, tmp_path))) as scratch:
                scratch.execute("PRAGMA user_version = 1")
                (directory / f"{path.name}-wal").write_bytes((tmp_path / f"{path.name}-wal").read_bytes()[:32])
    if state == "without its log":
        for path in directory.glob("*.sqlite-*"):
            path.unlink()
    for path in [*directory.iterdir(), directory]:
        path.chmod(0o555)
    options = {"prefix": unprivileged()}
    assert len(cbir_json("search", base / "album/0200.png", "-i", directory, **options)) == 10
    assert cbir_json("verify", "-i", directory, **options)["ok"]
    assert "permissions" in run("index", "-i", directory, status=1, **options).stderr
    directory.chmod(0o700)


def flip_a_byte(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 0x55
    path.write_bytes(data)


@pytest.mark.parametrize(
    "damage", [flip_a_byte, lambda path: os.truncate(path, 100), lambda path: os.truncate(path, 0)]
)
def test_a_damaged_faiss_file_is_noticed_and_rebuilt(photos, damage):
    photos.rebuild(["sch"], factory="HNSW8")
    before = photos.search(picture(777), "sch")
    damage(next(photos.path.glob("sch.*.faiss")))
    with cbir.ImageIndex.open(photos.path) as index:
        assert index.search(picture(777), "sch") == before
        assert "FAISS index of 'sch' is damaged" in index.verify()[0]
        index.refresh()
        assert index.verify() == [] and index.info()["details"]["sch"]["faiss"] == "HNSW8"


@pytest.mark.parametrize("damage", [flip_a_byte, lambda path: os.truncate(path, 100), os.unlink])
def test_damaged_descriptors_are_found_and_can_be_redone(photos, damage):
    photos.close()
    damage(next(photos.path.glob("sch.*.f32")))
    assert "--redo sch" in run("verify", "-i", photos.path, status=1).stderr
    assert len(photos.search(picture(1), "remsf")) == 10
    photos.refresh(redo=["sch"])
    assert_like_new(photos)


def test_deleted_thumbnails_come_back(photos):
    (photos.path / "thumbnails.sqlite").unlink()
    assert photos.verify() == ["10 images have no thumbnail. Run `cbir index`."]
    assert photos.refresh().completed == 10
    assert_like_new(photos)


def test_a_newer_format_is_refused_by_name(photos):
    photos.close()
    with closing(sqlite3.connect(photos.path / "catalog.sqlite")) as catalog:
        catalog.execute("PRAGMA user_version = 7")
    for command in (["info"], ["index"], ["drop", "--yes"]):
        assert "format version 7" in run(*command, "-i", photos.path, status=1).stderr


def test_a_damaged_catalog_gets_a_message_and_can_be_dropped(photos):
    photos.close()
    os.truncate(photos.path / "catalog.sqlite", 5000)
    assert "malformed" in run("info", "-i", photos.path, status=1).stderr
    run("drop", "--yes", "-i", photos.path)
    assert not photos.path.exists()


class TestOtherPeoplesFiles:
    def test_drop_leaves_them(self, photos):
        mine = {"notes.txt", "mine.faiss", "sch.f32"}
        for name in mine:
            (photos.path / name).write_text(name)
        assert set(cbir.ImageIndex.drop(photos.path)) == mine
        assert {path.read_text() for path in photos.path.iterdir()} == mine

    @pytest.mark.parametrize("name", ["holiday.jpg", "catalog.sqlite", "thumbnails.sqlite"])
    def test_a_folder_that_is_no_index_is_neither_used_nor_dropped(self, tmp_path, name):
        with closing(sqlite3.connect(tmp_path / name)) as database:
            database.execute("CREATE TABLE precious (x)")
        before = (tmp_path / name).read_bytes()
        for call in (cbir.ImageIndex.create, cbir.ImageIndex.open, cbir.ImageIndex.drop):
            with pytest.raises(cbir.CbirError):
                call(tmp_path)
        assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]

    def test_create_and_export_overwrite_nothing(self, photos, album):
        with pytest.raises(cbir.CbirError, match="already an index"):
            cbir.ImageIndex.create(photos.path)
        with pytest.raises(cbir.CbirError, match="not empty"):
            photos.export(album)


@pytest.mark.parametrize("ending", [None, signal.SIGINT, signal.SIGKILL, "a killed worker"])
def test_many_tiny_files_go_to_processes_that_end_with_the_run(tmp_path, ending):
    icons = write_photos(tmp_path / "icons", range(8), (8, 8))
    for number in range(12_000):
        (tmp_path / "icons" / f"n{number}.png").hardlink_to(icons[number % 8])
    script = (
        "from cbir_faiss.cli import main; from cbir_faiss.describing import local_workers as workers; "
        "workers.QUICK_BATCHES, workers.QUICK_SECONDS = 12, 600; main()"
    )
    command = [sys.executable, "-c", script, "index", tmp_path / "icons", "-m", "sch", "-j", "2"]
    process = psutil.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True)
    while len(children := process.children()) < 3:  # two workers, and multiprocessing's tracker
        assert process.poll() is None
        time.sleep(0.01)
    time.sleep(0.2)
    if ending == signal.SIGINT:
        os.killpg(process.pid, ending)
    elif ending:
        (process if ending == signal.SIGKILL else children[-1]).kill()
    # The workers hold stderr too, so this also waits for their end.
    assert "Traceback" not in process.communicate(timeout=120)[1]
    assert process.returncode == {signal.SIGINT: 130, signal.SIGKILL: -9}.get(ending, 0)
    with cbir.ImageIndex.open() as index:
        assert index.refresh().failed == 0 and len(index) == 12_008
        last = index.photos()[-1]
        assert (index.vectors("sch").descriptors([last.id])[0] == cbir.describe(last.path, "sch")).all()


STRUCK_IN_A_WAIT = """
import threading
from cbir_faiss.cli import main
restore = threading.Condition._acquire_restore
def struck(*arguments):
    if threading.current_thread() is not threading.main_thread():
        return restore(*arguments)
    threading.Condition._acquire_restore = restore
    raise KeyboardInterrupt
threading.Condition._acquire_restore = struck
main()
"""


def test_ctrl_c_ends_a_command_quietly_even_as_a_wait_takes_its_lock_back(album):
    command = [sys.executable, "-c", STRUCK_IN_A_WAIT, "index", album, "-m", "sch"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.returncode, "Traceback" in done.stderr) == (130, False), done.stderr
