"""An ImageIndex of a million rows: the cost of opening and searching it, in the library and as a whole process."""

import gc
import os
import subprocess
import sys
import time
from datetime import datetime, timedelta

import faiss
import numpy as np
import psutil
from common import CACHE, CBIR, photos, seconds, side_by_side
from corpus import SIZE, corpus

import cbir_faiss as cbir
from cbir_faiss.images.details import Details
from cbir_faiss.methods.registry import DEFAULT_METHOD, PALETTE_METHOD
from cbir_faiss.store.records import File
from cbir_faiss.store.writer import open_writer

DIRECTORY = CACHE / "million-2.cbir"
FILTERS = [
    {},
    *({"under": folder} for folder in ("/offline/1/7", "/offline/0")),
    *(
        {"taken": dates}
        for dates in ("2019-06", "2019-01..2019-03", "2019-01..2019-06", "2019", "2017..2019", "..2022")
    ),
    {"camera": "no. 02"},
    {"shape": "portrait"},
    {"where": {"shop": "b"}},
    {"taken": "2010..", "shape": "landscape", "min_megapixels": 2},
]
PALETTES = (["teal"], ["#d2691e:60", "teal:40"], ["navy:20", "gold:10"], ["black", "white", "red", "skyblue", "olive"])


def prepare() -> None:
    """The catalog names files that do not exist, as if their drive were offline."""
    if DIRECTORY.exists():
        return
    matrices = {name: corpus(name) for name in (DEFAULT_METHOD, PALETTE_METHOD)}
    index = cbir.ImageIndex.create(DIRECTORY, matrices)
    with open_writer(DIRECTORY) as writer:
        root, random = writer.catalog.roots.make(b"/offline"), np.random.default_rng(0)
        seconds_in, cameras = random.integers(0, 20 * 365 * 86_400, SIZE), random.zipf(2, SIZE).clip(max=40)
        for number in range(SIZE):
            file = File(b"", root, f"{number // 1000 % 2}/{number // 1000}/{number}.jpg".encode(), 1, "", None, None)
            details = Details(
                datetime(2005, 1, 1) + timedelta(seconds=int(seconds_in[number])), f"No. {cameras[number]:02}"
            )
            writer.put_photo(file, os.urandom(16), (4000, 3000)[:: -1 if number % 4 == 0 else 1], details)
        writer.put_metadata(range(1, SIZE, 14), {"shop": "b"})
        for name, matrix in matrices.items():
            writer.append(name, np.arange(1, SIZE + 1), matrix)
    print(f"FAISS for both methods: {seconds(index.rebuild):.1f} s")


def cold_searches(queries: list[np.ndarray]) -> float:
    """Median seconds of a search whose descriptors are not in the page cache."""
    (path,) = DIRECTORY.glob(f"{DEFAULT_METHOD}.*.f32")
    timings = []
    for query in queries:
        with cbir.ImageIndex.open(DIRECTORY) as index, path.open("rb") as file:
            vectors = index.vectors(DEFAULT_METHOD)
            gc.collect()  # pages that an earlier map still holds cannot be dropped
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            read, started = psutil.Process().io_counters().read_bytes, time.perf_counter()
            vectors.search(query)
            timings.append(time.perf_counter() - started)
            assert psutil.Process().io_counters().read_bytes > read, "the page cache was not cold"
            del vectors
    return float(np.median(timings))


def library(paths: list[str]) -> None:
    print(f"open: {1000 * seconds(lambda: cbir.ImageIndex.open(DIRECTORY)):.1f} ms")
    with cbir.ImageIndex.open(DIRECTORY) as index:
        vectors = index.vectors(DEFAULT_METHOD)
        runs = {
            "describe, then MetricIndex.search": lambda: [vectors.search(cbir.describe(path)) for path in paths],
            "ImageIndex.search": lambda: [index.search(path) for path in paths],
            "ImageIndex.search, expand": lambda: [index.search(path, expand=True) for path in paths],
        }
        for name, taken in side_by_side(runs, 3).items():
            print(f"{name}: {1000 * taken / len(paths):.2f} ms")
        indexed = [index.photo(1000 * number + 1) for number in range(len(paths))]
        kinds = {" ".join(colors): lambda _, colors=colors: index.search(colors=colors) for colors in PALETTES} | {
            "plain": lambda at: index.search(paths[at]),
            "two methods fused": lambda at: index.search(paths[at], index.methods),
            "three files and one unlike": lambda at: index.search(paths[at : at + 3], unlike=paths[at + 3]),
            "three indexed photos and one unlike": lambda at: index.search(
                indexed[at : at + 3], unlike=indexed[at + 3]
            ),
            "exact": lambda at: index.search(paths[at], exact=True),
            "threshold": lambda at: index.search(paths[at], threshold=0.25),
        }
        places = range(0, len(paths) - 4, 8)
        timings = side_by_side({name: lambda run=run: [*map(run, places)] for name, run in kinds.items()}, 3)
        for name, taken in timings.items():
            print(f"{name}: {1000 * taken / len(places):.1f} ms ({taken / timings['plain']:.1f}×)", flush=True)


def filtered(paths: list[str]) -> None:
    with cbir.ImageIndex.open(DIRECTORY) as index:
        index.search(paths[0])
        first = [seconds(lambda one=one: index.search(paths[0], **one)) for one in FILTERS]
        runs = {str(one): lambda one=one: [index.search(path, **one) for path in paths] for one in FILTERS}
        timings = side_by_side(runs, 3)
        for one, once in zip(FILTERS, first, strict=True):
            tenths = [index.search(path, exact=True, **one)[-1].distance for path in paths]
            found = runs[str(one)]()
            recall = np.mean([hit.distance <= tenth for hits, tenth in zip(found, tenths, strict=True) for hit in hits])
            print(
                f"{one}: {index.count(**one):,} photos, {1000 * timings[str(one)] / len(paths):.2f} ms "
                f"({timings[str(one)] / timings['{}']:.2f}×), recall {recall:.3f}, the first {1000 * once:.0f} ms",
                flush=True,
            )


def processes(query: str) -> None:
    commands = {
        "import faiss, numba, PIL.Image": [sys.executable, "-c", "import faiss, numba, PIL.Image"],
        "cbir --help": [*CBIR, "--help"],
        "cbir info": [*CBIR, "info", "-i", DIRECTORY],
        "cbir search, a million": [*CBIR, "search", query, "-i", DIRECTORY],
        "cbir search --taken, a million": [*CBIR, "search", query, "--taken", "2010..", "-i", DIRECTORY],
        "cbir search --color, a million": [*CBIR, "search", "--color", "teal", "-i", DIRECTORY],
    }
    commands |= {
        f"cbir search, {path.stem}": [*CBIR, "search", query, "-i", path] for path in CACHE.glob("collages-*.cbir")
    }
    runs = {
        name: lambda command=command: subprocess.run(command, check=True, capture_output=True)
        for name, command in commands.items()
    }
    timings = side_by_side(runs)
    for name, taken in timings.items():
        print(f"{name}: {taken:.2f} s ({taken / timings['import faiss, numba, PIL.Image']:.2f}×)")


if __name__ == "__main__":
    prepare()
    wang = photos("wang1000")[::5]
    library(wang)
    filtered(wang)
    processes(wang[0])
    faiss.omp_set_num_threads(1)
    print(f"cold page cache: {1000 * cold_searches([cbir.describe(path) for path in wang[::10]]):.1f} ms")
