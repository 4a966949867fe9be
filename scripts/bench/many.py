"""Batches beside loops, and the HTTP API beside the library, among 10,000 photos.

Usage: many.py          batches
       many.py http     throughput, and memory over 100,000 requests while refreshes run
       many.py http rates    only the throughput
"""

import itertools
import re
import shutil
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import urllib3
from collection import collages
from common import CACHE, CBIR, photos, seconds, side_by_side

import cbir_faiss as cbir

INDEX = CACHE / "many.cbir"


def batches(index: cbir.ImageIndex) -> None:
    def compare(name: str, loop, batch) -> None:
        taken = side_by_side({"loop": loop, "batch": batch}, 3)
        print(
            f"{name}: {taken['loop']:.2f} s in a loop, {taken['loop'] / taken['batch']:.2f}× as fast at once",
            flush=True,
        )

    for kind, paths in {
        "small": photos("wang1000")[::2],
        "640×480": photos("ukbench200"),
        "camera": photos("camera") * 8,
    }.items():
        compare(
            f"describe_many, {kind}", lambda p=paths: [*map(cbir.describe, p)], lambda p=paths: cbir.describe_many(p)
        )
        compare(f"search_many, {kind}", lambda p=paths: [*map(index.search, p)], lambda p=paths: index.search_many(p))
    vectors = index.vectors(index.default_method)
    rows = vectors.descriptors(vectors.ids())
    compare("neighbors", lambda: [vectors.search(row, 11) for row in rows], vectors.neighbors)


def over_http(index: cbir.ImageIndex) -> None:
    server = psutil.Popen([*CBIR, "serve", "--no-page", "--port", "0", "-i", INDEX], stderr=subprocess.PIPE, text=True)
    address = next(found[1] for line in server.stderr if (found := re.search(r"http://(\S+?)/", line)))
    local = threading.local()

    def post(form: tuple[bytes, str]) -> None:
        """Bare sockets, because the client's work comes out of the server's two cores."""
        if not hasattr(local, "stream"):
            host, _, port = address.rpartition(":")
            local.stream = socket.create_connection((host, int(port))).makefile("rwb")
        head = f"POST /api/v1/search HTTP/1.1\r\nhost: {address}\r\ncontent-type: {form[1]}\r\n"
        local.stream.write(f"{head}content-length: {len(form[0])}\r\n\r\n".encode() + form[0])
        local.stream.flush()
        answer = b"".join(iter(local.stream.readline, b"\r\n"))
        assert answer.startswith(b"HTTP/1.1 200")
        local.stream.read(int(re.search(rb"content-length: (\d+)", answer)[1]))

    try:
        with ThreadPoolExecutor(4) as pool:
            for kind, paths in {
                "small": photos("wang1000"),
                "640×480": photos("ukbench200") * 3,
                "camera": photos("camera") * 10,
            }.items():
                images = [Path(path).read_bytes() for path in paths]
                forms = [urllib3.encode_multipart_formdata({"image": ("q.jpg", image)}) for image in images]
                taken = side_by_side(
                    {
                        "library": lambda i=images: [*pool.map(index.search, i)],
                        "http": lambda f=forms: [*pool.map(post, f)],
                    },
                    5,
                )
                rate, share = len(paths) / taken["http"], taken["library"] / taken["http"]
                print(f"{kind}: {rate:.0f} requests/s, {share:.0%} of the library's", flush=True)
            if "rates" in sys.argv:
                return
            by_id = [urllib3.encode_multipart_formdata({"id": str(photo.id)}) for photo in index.photos(limit=1000)]
            tiny = [
                urllib3.encode_multipart_formdata({"image": ("q.jpg", Path(p).read_bytes())})
                for p in photos("corel10800")[:1000]
            ]
            (changing := CACHE / "many-changing").mkdir(exist_ok=True)
            for part, source in zip(range(1, 11), itertools.batched(photos("corel10800"), 200), strict=False):
                for number, path in enumerate(source):
                    shutil.copy(path, changing / f"{number}.jpg")
                with subprocess.Popen([*CBIR, "index", changing, "-i", INDEX], stdout=subprocess.DEVNULL):
                    taken = seconds(lambda: [*pool.map(post, by_id * 9 + tiny)])
                memory = server.memory_info()
                print(
                    f"{10_000 * part:,} requests: {(memory.rss - memory.shared) / 2**20:.0f} MB, {taken:.0f} s",
                    flush=True,
                )
    finally:
        server.terminate()


if __name__ == "__main__":
    cbir.ImageIndex.update(INDEX, collages(10_000), initial="color-texture")
    (over_http if sys.argv[1:2] == ["http"] else batches)(cbir.ImageIndex(INDEX))
