"""`duplicates` beside imagehash.phash, on edited copies of real photos among hard distractors.

Usage: copies.py [SEED]
"""

import itertools
import sys
import tempfile
from pathlib import Path

import imagehash
import numpy as np
from common import photos
from PIL import Image, ImageEnhance

import cbir_faiss as cbir

sys.path.append(str(Path(__file__).parents[2] / "tests"))
from support.lookalikes import EDITS, object_on_white, screenshot, text_page

REAL_PHOTOS = 1200


def make_set(folder: Path, random: np.random.Generator) -> None:
    """Files are named `<picture>.<edit>.<format>`. UKBench adds other views of one object, which are no copies."""
    real = [Image.open(path).convert("RGB") for path in photos("wang1000") + photos("ukbench200")]
    drawn = [draw(random) for draw in (text_page, screenshot, object_on_white) for _ in range(100)]
    grey = [ImageEnhance.Color(image).enhance(0) if number % 6 == 0 else image for number, image in enumerate(real)]
    for number, image in enumerate(grey + drawn):
        image.save(folder / f"{number}.original.jpg", quality=92)
        for name in random.choice(list(EDITS), 2, replace=False) if random.random() < 0.4 else ():
            EDITS[name](image, random, folder / f"{number}.{name}")


def picture_of(path: str) -> str:
    return Path(path).name.split(".")[0]


def is_real(pair: tuple[str, str]) -> bool:
    return int(picture_of(pair[0])) < REAL_PHOTOS


def figures(found: set, true: set) -> str:
    real_found, real_true = set(filter(is_real, found)), set(filter(is_real, true))
    columns = []
    for ours, truth in ((real_found, real_true), (found - real_found, true - real_true)):
        right = len(ours & truth)
        columns += [f"{right / len(ours):.3f}", f"{right / len(truth):.3f}", str(len(truth) - right)]
    return " | ".join(columns)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary).resolve() / "photos"
        folder.mkdir()
        make_set(folder, np.random.default_rng(int(sys.argv[1]) if sys.argv[1:] else 0))
        paths = sorted(map(str, folder.iterdir()))
        true = {pair for _, group in itertools.groupby(paths, picture_of) for pair in itertools.combinations(group, 2)}
        index = cbir.ImageIndex.create(folder.with_name("index"), "histogram")
        index.add(folder)
        groups = (sorted(photo.path for photo in group) for group in index.duplicates())
        found = {pair for group in groups for pair in itertools.combinations(group, 2)}
        print(f"{len(paths)} files, {len(true)} true pairs, {sum(map(is_real, true))} of them of real photos")
        print("| | Photos: precision | recall | misses | Drawn: precision | recall | misses |")
        print(f"| cbir duplicates | {figures(found, true)} |")

        bits = np.array([imagehash.phash(Image.open(path)).hash.ravel() for path in paths], np.float32)
        hamming = bits @ (1 - bits).T + (1 - bits) @ bits.T
        for limit in range(0, 18, 2):
            near = {(paths[a], paths[b]) for a, b in zip(*np.nonzero(np.triu(hamming <= limit, 1)), strict=True)}
            print(f"| phash, distance ≤ {limit} | {figures(near, true)} |")
