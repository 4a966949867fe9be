"""A real S3 server and a real Dask cluster of processes, both on loopback."""

import importlib.util
import os
import signal
import subprocess
import sys
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import boto3
import distributed
import fsspec
import psutil
import pytest
from moto.server import create_backend_app
from playwright.sync_api import expect
from support.browser import press
from support.indexes import contents, counts
from support.pictures import encoded, picture, write_photos
from support.processes import CBIR, cbir_json, serving
from support.processes import cbir as run
from werkzeug.serving import make_server

import cbir_faiss as cbir
from cbir_faiss.describing.cluster import dask_executor
from cbir_faiss.sources import remote

SECRET = "not-a-real-secret-4711"
METHODS = ["-m", "sch", "-m", "remsf"]


class Storage:
    """moto's server, behind a switch that makes chosen requests fail."""

    def __init__(self):
        self.fails = self.denies = lambda request: False
        self._moto = create_backend_app("s3")
        self.server = make_server("127.0.0.1", 0, self, threaded=True)
        threading.Thread(target=self.server.serve_forever, daemon=True).start()

    def __call__(self, environ, start_response):
        request = f"{environ['REQUEST_METHOD']} {environ['PATH_INFO']}?{environ['QUERY_STRING']}"
        if (is_denied := self.denies(request)) or self.fails(request):
            start_response("403 Forbidden" if is_denied else "409 Conflict", [])
            return [b""]
        return self._moto(environ, start_response)


@pytest.fixture(scope="module")
def server():
    storage = Storage()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{storage.server.port}")
        patch.setenv("AWS_ACCESS_KEY_ID", "testing")
        patch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
        patch.setenv("AWS_DEFAULT_REGION", "us-east-1")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        fsspec.get_filesystem_class("s3").clear_instance_cache()
        yield storage
    storage.server.shutdown()


class Bucket:
    def __init__(self):
        self.name, self.client = f"b{uuid.uuid4().hex}", boto3.client("s3")
        self.url = f"s3://{self.name}/photos"
        self.client.create_bucket(Bucket=self.name)

    def put(self, key, data):
        self.client.put_object(Bucket=self.name, Key=f"photos/{key}", Body=data)

    def fill(self, seeds):
        for seed in seeds:
            self.put(f"{seed:04}.png", encoded(picture(seed)))

    def delete(self, key):
        self.client.delete_object(Bucket=self.name, Key=f"photos/{key}")


@pytest.fixture
def bucket(server, monkeypatch):
    monkeypatch.setattr(remote, "_PAUSES", (0, 0))
    yield Bucket()
    server.fails = server.denies = lambda request: False


@pytest.fixture(scope="module")
def cluster(server):
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=2, **options) as started, distributed.Client(started) as client:
        yield client


def by_name(index):
    return {
        name: [(path.rsplit("/", 1)[1], distance) for path, distance in hits] for name, hits in contents(index).items()
    }


def local_result(tmp_path, seeds):
    write_photos(tmp_path / "local", seeds)
    with cbir.ImageIndex.create(tmp_path / "local.cbir", ["sch", "remsf"]) as index:
        index.add(tmp_path / "local")
        return by_name(index)


def test_more_than_one_page_of_keys_on_a_cluster_equals_a_local_run(bucket, cluster, server, tmp_path):
    bucket.fill(range(1050))
    done = run("index", bucket.url, *METHODS, "--scheduler", cluster.scheduler.address)
    with cbir.ImageIndex.open() as index:
        assert by_name(index) == local_result(tmp_path, range(1050))
        server.fails = lambda request: "continuation-token" in request
        report = index.refresh()
        assert (report.removed, report.offline, len(index)) == (0, [bucket.url], 1050)
        assert SECRET not in done.stdout + done.stderr
        assert not any(SECRET.encode() in path.read_bytes() for path in index.path.iterdir())


def test_refreshing_object_storage(bucket, tmp_path, decoded):
    bucket.fill(range(5))
    for key in ("odd [1] ü?#%20*.png", ".hidden/a.png", "._b.png", "folder/"):
        bucket.put(key, encoded(picture(40)))
    bucket.put("notes.txt", b"text"), bucket.put("empty.jpg", b""), bucket.put("../photos2/c.png", encoded(picture(41)))
    bucket.client.put_object(Bucket=bucket.name, Key="photos2/beside.png", Body=encoded(picture(42)))
    with cbir.ImageIndex.create(tmp_path / "i", "sch") as index:
        assert counts(index.add(bucket.url + "/")) == {"added": 6, "failed": 1}
        decoded.clear()
        bucket.put("0000.png", encoded(picture(50)))
        bucket.put("new/place.png", encoded(picture(1))), bucket.delete("0001.png"), bucket.delete("0002.png")
        assert counts(index.refresh()) == {"updated": 1, "moved": 1, "removed": 1, "unchanged": 3, "failed": 1}
        assert decoded == ["0000.png"]
        (hit,) = index.search(picture(1), k=1, under=f"{bucket.url}/new")
        assert hit.path == f"{bucket.url}/new/place.png" and index.thumbnail(hit)
        assert index.original(hit).read() == encoded(picture(1))
        assert len(index.search(hit.path, crop=(0, 0, 9, 9))) == 4
        assert index.remove(f"{bucket.url}/new") == 1 and index.refresh().added == 0


def test_the_page_shows_and_downloads_objects(bucket, visit):
    bucket.fill(range(3))
    with serving(bucket.url, "--port", 0) as url:
        press(page := visit(url), "Large view: 0001.png")
        expect(page.get_by_role("dialog").locator("img")).to_have_js_property("naturalWidth", 48)
        with page.expect_download() as download:
            page.get_by_role("link", name="Download").click()
        assert download.value.path().read_bytes() == encoded(picture(1))


def test_passing_errors_are_retried_and_never_recorded(bucket, server, tmp_path):
    bucket.fill(range(6))
    seen = set()
    server.fails = lambda request: (
        "0005" in request or (request.startswith("GET") and request not in seen and not seen.add(request))
    )
    with cbir.ImageIndex.create(tmp_path / "i", "sch") as index:
        server.fails, flaky = (lambda request: False), server.fails
        report = index.add(bucket.url, progress=lambda *_: setattr(server, "fails", flaky))
        assert (counts(report), len(report.postponed), index.failures()) == ({"added": 5}, 1, [])
        server.fails = lambda request: False
        assert counts(index.refresh()) == {"added": 1, "unchanged": 5}


def test_an_outage_loses_nothing_and_prunes_nothing(bucket, server, tmp_path):
    bucket.fill(range(330))

    def fail_later(stage, done, total):
        if stage == "Describing" and done:
            server.fails = lambda request: True

    with cbir.ImageIndex.create(tmp_path / "i", ["sch", "remsf"]) as index:
        report = index.add(bucket.url, jobs=1, progress=fail_later)
        assert report.stopped_early and 0 < report.added < 330 and index.failures() == []
        assert (index.refresh().offline, len(index)) == ([bucket.url], report.added)
        server.fails = lambda request: False
        index.refresh()
        assert by_name(index) == local_result(tmp_path, range(330))


def test_a_killed_worker_and_a_killed_client_lose_nothing(bucket, cluster, server, tmp_path):
    bucket.fill(range(400))
    command = [*CBIR, "index", bucket.url, *METHODS, "--scheduler", cluster.scheduler.address]
    requests = []
    server.fails = requests.append

    def started_reading():
        process, wanted = subprocess.Popen(command), len(requests) + 200
        while len(requests) < wanted and process.poll() is None:
            time.sleep(0.01)
        assert process.poll() is None
        return process

    process = started_reading()
    process.kill(), process.wait()
    assert cbir_json("verify")["ok"]
    victim = next(iter(cluster.run(os.getpid).values()))
    process = started_reading()
    os.kill(victim, signal.SIGKILL)
    assert process.wait() == 0
    with cbir.ImageIndex.open() as index:
        assert (by_name(index), index.failures()) == (local_result(tmp_path, range(400)), [])


def test_workers_of_another_version_are_refused(cluster, album):
    def set_version(version):
        from cbir_faiss.methods.spread import Sch

        Sch.version = version

    cluster.wait_for_workers(2)
    cluster.run(set_version, 99)
    done = run("index", album, *METHODS, "--scheduler", cluster.scheduler.address, status=1)
    cluster.run(set_version, cbir.get_method("sch").version)
    assert "version 99 of sch" in done.stderr and cbir_json("info")["images"] == 0


def test_the_local_scheduler_listens_on_loopback_only(album):
    with dask_executor("local", 1):
        processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
        listening = {
            one.laddr.ip for process in processes for one in process.net_connections() if one.status == "LISTEN"
        }
    assert listening == {"127.0.0.1"}
    assert cbir_json("index", album, *METHODS, "--scheduler", "local")["added"] == 10


def test_wrong_urls(bucket):
    done = run("index", f"s3://testing:{SECRET}@{bucket.name}", status=1)
    assert "holds credentials" in done.stderr and SECRET not in done.stderr
    assert "Cannot list" in run("index", f"{bucket.url}/typo", status=1).stderr
    script = "import sys; sys.modules['s3fs'] = None; from cbir_faiss.cli import main; main()"
    done = subprocess.run([sys.executable, "-c", script, "index", bucket.url], capture_output=True, text=True)
    assert "cbir-faiss[cluster]" in done.stderr and cbir.list_indexes() == []


@pytest.mark.parametrize(
    "url", ["sftp://127.0.0.1/a", "tar://a::file:///a.tar", f"simplecache::ftp://me:{SECRET}@127.0.0.1/a"]
)
def test_other_kinds_of_storage_are_refused(url):
    said = run("index", url, status=1).stderr
    assert "not read" in said and SECRET not in said and cbir.list_indexes() == []


def test_denied_objects_are_failures_that_do_not_stop_the_run(bucket, server, tmp_path):
    bucket.fill(range(110))
    bucket.put("a::b.png", encoded(picture(200)))
    server.denies = lambda request: "/photos/00" in request
    with cbir.ImageIndex.create(tmp_path / "i", "sch") as index:
        report = index.add(bucket.url)
        assert (report.added, report.failed, report.stopped_early) == (11, 100, False)
        assert report.failures[0].reason == "the storage denies access to it"
        server.denies = lambda request: False
        assert index.refresh().added == 100


def test_a_run_whose_workers_deliver_nothing_fails(album, tmp_path):
    class Broken(ThreadPoolExecutor):
        def submit(self, job, *arguments):
            return super().submit(importlib.import_module, "cbir_faiss_is_not_installed")

    with cbir.ImageIndex.create(tmp_path / "i", "sch") as index, Broken() as executor:
        report = index.add(album, executor=executor)
    assert report.stopped_early and len(report.postponed) == 10 and "has cbir-faiss installed" in report.warnings[0]
