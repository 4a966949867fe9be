"""Indexing, refreshing and finding copies in a folder of up to 100,000 JPEGs, as whole processes and in the library."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
from common import CACHE, CBIR, DATA, photos, seconds, side_by_side
from PIL import Image

import cbir_faiss as cbir

PER_FOLDER = 1000


def collages(count: int) -> Path:
    """Distinct 384×256 photos, each of three random crops of WANG. Smaller sets are links to the largest."""
    sources = [Image.open(path).resize((480, 320)) for path in photos("wang1000")]

    def draw(number: int) -> None:
        path = CACHE / "collages-all" / f"{number // PER_FOLDER:03}" / f"{number}.jpg"
        link = CACHE / f"collages-{count}" / path.parent.name / path.name
        if not path.exists():
            random, sheet = np.random.default_rng(number), Image.new("RGB", (384, 256))
            across, down = int(random.integers(120, 260)), int(random.integers(80, 176))
            for x, y, width, height in (
                (0, 0, across, 256),
                (across, 0, 384 - across, down),
                (across, down, 384 - across, 256 - down),
            ):
                left, top = int(random.integers(480 - width)), int(random.integers(320 - height))
                sheet.paste(
                    sources[random.integers(len(sources))].crop((left, top, left + width, top + height)), (x, y)
                )
            path.parent.mkdir(parents=True, exist_ok=True)
            sheet.save(path, quality=85)
        if not link.exists():
            link.parent.mkdir(parents=True, exist_ok=True)
            link.hardlink_to(path)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(draw, range(count)))
    return CACHE / f"collages-{count}"


def run_watched(*arguments: object) -> tuple[object, float, float]:
    """The command's JSON, its seconds, and its peak megabytes apart from mapped files."""
    with tempfile.TemporaryFile() as output:
        started, peak = time.perf_counter(), 0
        process = psutil.Popen([*CBIR, *map(str, arguments), "--json"], stdout=output, stderr=subprocess.DEVNULL)
        while process.poll() is None:
            memory = process.memory_info()
            peak = max(peak, memory.rss - memory.shared)
            time.sleep(0.05)
        taken = time.perf_counter() - started
        output.seek(0)
        return json.load(output), taken, peak / 2**20


def index_anew(label: str, folder: Path, directory: Path) -> None:
    shutil.rmtree(directory, ignore_errors=True)
    sample = sorted(path for path in folder.rglob("*") if path.is_file())[:1000]
    os.sync()  # or writing out the files just made would slow the baseline
    cbir.describe_all(sample[0])
    alone = len(sample) / seconds(lambda: [cbir.describe_all(path) is None for path in sample])
    report, taken, peak = run_watched("index", folder, "--index", directory)
    rate, size = report["added"] / (taken - report["faiss_seconds"]), cbir.ImageIndex.open(directory).info()["bytes"]
    print(
        f"{label}: cbir index {rate:.1f}/s, describe_all on one thread {alone:.1f}/s ({rate / alone:.2f}×); "
        f"FAISS {report['faiss_seconds']:.1f} s; peak {peak:.0f} MB; {size / report['added'] / 1000:.1f} kB per image",
        flush=True,
    )


def walk(folder: str) -> None:
    for entry in os.scandir(folder):
        walk(entry.path) if entry.is_dir() else entry.stat()


def at_scale(count: int) -> None:
    folder, directory = collages(count), CACHE / f"collages-{count}.cbir"
    index_anew(f"{count:,} files", folder, directory)
    index = cbir.ImageIndex.open(directory)
    taken = side_by_side({"walk": lambda: walk(str(folder)), "refresh": index.refresh})
    whole = run_watched("index", "--index", directory)[1]
    print(
        f"  refresh {taken['refresh']:.3f} s, walk {taken['walk']:.3f} s "
        f"({taken['refresh'] / taken['walk']:.2f}×); as a process {whole:.2f} s"
    )
    groups, taken, peak = run_watched("duplicates", "--index", directory)
    print(f"  duplicates {taken:.1f} s, {len(groups)} groups, peak {peak:.0f} MB", flush=True)


def other_files() -> None:
    with tempfile.TemporaryDirectory() as temporary:

        def repeated(name: str, originals: list[Path], count: int) -> None:
            (folder := Path(temporary) / name).mkdir()
            for number in range(count):
                shutil.copyfile(
                    originals[number % len(originals)], folder / f"{number}{originals[number % len(originals)].suffix}"
                )
            index_anew(name, folder, Path(temporary) / "index")

        photo = Image.open(photos("camera")[0])
        photo.resize((6000, 4000)).save(large := Path(temporary) / "large.jpg", progressive=True, subsampling=0)
        photo.resize((6000, 4000)).save(lossless := Path(temporary) / "large.png", compress_level=1)
        repeated("tiny PNGs", sorted((DATA / "formats/pngsuite").glob("*.png")), 100_000)
        repeated("camera JPEGs", list(map(Path, photos("camera"))), 200)
        repeated("12 MP HEIC", [path for path in (DATA / "camera").iterdir() if path.suffix.lower() == ".heic"], 64)
        repeated("24 MP progressive JPEG and PNG", [large, lossless], 24)
        (limit := Path(temporary) / "limit").mkdir()
        Image.new("RGB", (40_000, 30_000), "teal").save(limit / "scan.tif", compression="tiff_lzw")
        report, taken, peak = run_watched("index", limit, "--index", Path(temporary) / "limit.cbir")
        print(f"{report['added']} RGB TIFF at the pixel limit: {taken:.1f} s, peak {peak:.0f} MB")


if __name__ == "__main__":
    for argument in sys.argv[1:] or ["100", "10000", "100000", "other"]:
        other_files() if argument == "other" else at_scale(int(argument))
