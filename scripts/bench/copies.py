"""`duplicates` beside imagehash.phash, on edited copies of real photos among hard distractors.

Usage: copies.py [SEED]          precision, recall and the choice of the best
       copies.py pages COUNT...  the time for so many invoices that differ only in their figures
"""

import itertools
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import imagehash
import numpy as np
from common import distinct_wang, photos
from PIL import Image, ImageEnhance

import cbir_faiss as cbir

sys.path.append(str(Path(__file__).parents[2] / "tests"))
from support.lookalikes import EDITS, bird, invoice, moment_later, object_on_white, screenshot, text_page
from support.pictures import grainy, shot


def originals(random: np.random.Generator) -> Iterator[tuple[str, str | Image.Image, str | None]]:
    """Each with its kind, and its capture time if it has one. UKBench adds other views of one object."""
    for number, path in enumerate(random.permutation(distinct_wang() + photos("ukbench200")).tolist()):
        photo = Image.open(path).convert("RGB")
        dated = [
            f"2020:01:01 {number // 60:02}:{number % 60:02}:{second:02}" if number % 2 else None for second in range(9)
        ]
        if number < 40:
            yield from (("frame", moment_later(photo, random), dated[frame]) for frame in range(4))
        elif number < 50:
            yield from (
                ("frame", grainy(np.asarray(photo) * (1 - frame / 30), random), dated[frame]) for frame in range(8)
            )
        elif number < 60:
            yield from (
                ("frame", photo.crop((x, 0, x + photo.width - 80, photo.height)), None) for x in range(0, 81, 10)
            )
        elif number % 3:
            yield "photo", ImageEnhance.Color(photo).enhance(0 if number % 4 == 0 else 1), dated[0]
        else:
            yield "photo", path, None
    yield from (("frame", bird(random), None) for _ in range(30))
    yield from (("drawn", draw(random), None) for draw in (text_page, screenshot, object_on_white) for _ in range(100))
    yield from (("drawn", invoice(482900 + number, "56.20"), None) for number in range(60))


def make_set(folder: Path, random: np.random.Generator) -> None:
    """Files are named `<kind>-<picture>.<edit>.<format>`, and their times say nothing."""
    for number, (kind, image, taken) in enumerate(originals(random)):
        # A small copy of one frame of a still scene is as much a copy of the next, so frames get none.
        kind, copied = ("photo", 0) if kind == "frame" else (kind, 0.4)
        original = folder / f"{kind}-{number}.original.jpg"
        if isinstance(image, str):
            shutil.copy(image, original)
        else:
            image.save(original, quality=int(random.integers(85, 95)), exif=shot(taken, "Maker") if taken else b"")
        for name in random.choice(list(EDITS), 2, replace=False) if random.random() < copied else ():
            EDITS[name](Image.open(original).convert("RGB"), random, folder / f"{kind}-{number}.{name}")
    for path in folder.iterdir():
        os.utime(path, (0, random.integers(10**9)))


def picture_of(path: str) -> str:
    return Path(path).name.split(".")[0]


def figures(found: set, true: set) -> str:
    columns = []
    for kind in ("photo", "drawn"):
        ours, truth = ({pair for pair in pairs if picture_of(pair[0]).startswith(kind)} for pairs in (found, true))
        right = len(ours & truth)
        columns += [f"{right / len(ours):.4f}", f"{right / len(truth):.3f}", str(len(truth))]
    return " | ".join(columns)


def indexed(folder: Path) -> cbir.ImageIndex:
    index = cbir.ImageIndex.create(folder.with_suffix(".cbir"), "histogram", exist_ok=True)
    index.add(folder)
    return index


def quality(folder: Path) -> None:
    paths = sorted(map(str, folder.iterdir()))
    true = {pair for _, group in itertools.groupby(paths, picture_of) for pair in itertools.combinations(group, 2)}
    groups = [[photo.path for photo in group] for group in indexed(folder).duplicates()]
    for group in groups:
        if len({*map(picture_of, group)}) > 1:
            print("A false group:", *(Path(path).name for path in group))
    found = {pair for group in groups for pair in itertools.combinations(sorted(group), 2)}
    holding = [".original." in group[0] for group in groups if any(".original." in path for path in group)]
    print(f"{len(paths)} files. The original is best in {np.mean(holding):.3f} of the {len(holding)} groups with it.")
    print("| | Photos: precision | recall | true pairs | Drawn: precision | recall | true pairs |")
    print(f"| cbir duplicates | {figures(found, true)} |")
    bits = np.array([imagehash.phash(Image.open(path)).hash.ravel() for path in paths], np.float32)
    hamming = bits @ (1 - bits).T + (1 - bits) @ bits.T
    for limit in (0, 4, 8):
        near = {(paths[a], paths[b]) for a, b in zip(*np.nonzero(np.triu(hamming <= limit, 1)), strict=True)}
        print(f"| phash, distance ≤ {limit} | {figures(near, true)} |")


def pages(folder: Path, counts: list[int]) -> None:
    for start, count in itertools.pairwise([0, *counts]):
        for number in range(start, count):
            invoice(482900 + number, f"{number * 37 % 900 / 10:.2f}").save(folder / f"{number}.png", compress_level=1)
        index = indexed(folder)
        started = time.process_time()
        groups = index.duplicates()
        taken = time.process_time() - started
        print(
            f"{count:,} pages: {taken:.1f} s of CPU, {1000 * taken / count:.0f} ms each, {len(groups)} groups",
            flush=True,
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        (folder := Path(temporary).resolve() / "photos").mkdir()
        if sys.argv[1:2] == ["pages"]:
            pages(folder, sorted(map(int, sys.argv[2:])))
        else:
            make_set(folder, np.random.default_rng(int(sys.argv[1]) if sys.argv[1:] else 0))
            quality(folder)
