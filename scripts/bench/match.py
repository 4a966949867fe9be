"""`match` beside the SIFT recipe, on pictures made from photos that an archive has, and from photos that it lacks.

Usage: match.py [--seed N] [--queries PER_KIND] [--size PHOTOS] [--alone]
"""

import argparse
import shutil
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import faiss
import numpy as np
from common import CACHE, distinct_wang, photos, seconds
from PIL import Image, ImageOps
from sift import Recipe
from threadpoolctl import threadpool_limits

import cbir_faiss as cbir

sys.path += [str(Path(__file__).parents[2] / "tests"), str(Path(__file__).parents[1])]
from fit_color_texture import WANG_SUBJECTS
from support import derived, lookalikes

COREL = [path for path in photos("corel10800") if Path(path).parent.name not in WANG_SUBJECTS]
USUAL = 3000
Queries = dict[str, list[tuple[str, set[str]]]]
"""By kind: each file with the names of its sources."""


def opened(path: str) -> Image.Image:
    return Image.open(path).convert("RGB")


def mosaics(count: int) -> Iterator[Path]:
    """Folders of 384×256 fillers, each of nine turned and zoomed Corel photos. They repeat features, as bursts do."""

    def draw(folder: Path) -> None:
        random = np.random.default_rng(int(folder.name))
        (unfinished := folder.with_suffix(".part")).mkdir(parents=True, exist_ok=True)
        for number in range(1000):
            sheet = Image.new("RGB", (384, 256))
            for cell in range(9):
                piece = opened(COREL[random.integers(len(COREL))]).rotate(
                    random.uniform(-9, 9), Image.Resampling.BICUBIC
                )
                piece = ImageOps.fit(
                    piece, (128, 86), bleed=random.uniform(0.08, 0.2), centering=tuple(random.random(2))
                )
                sheet.paste(piece, (cell % 3 * 128, cell // 3 * 86))
            sheet.save(unfinished / f"{number}.jpg", quality=88)
        unfinished.rename(folder)

    folders = [CACHE / "mosaics" / str(number) for number in range(count // 1000)]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(draw, [folder for folder in folders if not folder.exists()]))
    yield from folders


def make_set(folder: Path, seed: int, per_kind: int) -> Queries:
    random, queries = np.random.default_rng(seed), defaultdict(list)
    wang, views = random.permutation(distinct_wang()).tolist(), np.reshape(photos("ukbench200"), (-1, 4)).tolist()
    held, absent, grounds = wang[:700] + [four[0] for four in views], wang[700:900], [*map(opened, wang[900:])]
    shutil.rmtree(folder, ignore_errors=True)
    (archive := folder / "archive").mkdir(parents=True)
    for number, path in enumerate(held):
        shutil.copy(path, archive / f"{number}.jpg")
    for number, path in enumerate(random.choice(COREL, USUAL - len(held) - 140, replace=False)):
        shutil.copy(path, archive / f"corel-{number}.jpg")
    drawings = {
        "phone": lambda: derived.phone_screenshot(opened(random.choice(COREL)).resize((600, 400)), random, ()),
        "page": lambda: lookalikes.text_page(random),
        "window": lambda: lookalikes.screenshot(random),
        "watermarked": lambda: derived.watermarked(opened(random.choice(COREL))),
    }
    for name, draw in drawings.items():
        for number in range(35):
            draw().save(archive / f"{name}-{number}.jpg", quality=92)

    def ask(kind: str, image: Image.Image, sources: set[str]) -> None:
        (path := folder / "queries" / f"{kind} {len(queries[kind])}.jpg").parent.mkdir(exist_ok=True)
        path.write_bytes(derived.as_jpeg(image, random))
        queries[kind].append((str(path), sources))

    for kind, derive in derived.KINDS.items():
        for number in random.choice(len(held), per_kind, replace=False):
            ask(kind, derive(opened(held[number]), random, grounds), {f"{number}.jpg"})
        for path in random.choice(absent, per_kind, replace=False):
            ask("absent", derive(opened(path), random, grounds), set())
    for _ in range(per_kind // 4):
        numbers = random.choice(len(held), random.choice([4, 6]), replace=False)
        ask("collage", derived.collage([opened(held[n]) for n in numbers], random), {f"{n}.jpg" for n in numbers})
        for name in ("page", "window"):
            ask("absent", drawings[name](), set())
            source = f"{name}-{random.integers(35)}.jpg"
            ask("page or window", ImageOps.scale(opened(archive / source), random.uniform(0.6, 1)), {source})
        ask("absent", derived.watermarked(opened(random.choice(absent))), set())
    queries["another shot"] = [(path, {f"{700 + n}.jpg"}) for n, four in enumerate(views) for path in four[1:]]
    return queries


def cpu_seconds(run: Callable[[], object]) -> tuple[object, float]:
    started = time.process_time()
    return run(), time.process_time() - started


def report(queries: Queries, rivals: dict[str, Callable[[str], list[tuple[str, str]]]]) -> None:
    """Rivals take turns on each query, on one thread."""
    figures, costs = defaultdict(lambda: defaultdict(list)), defaultdict(lambda: defaultdict(list))
    for kind, asked in queries.items():
        for path, truth in asked:
            for rival, run in rivals.items():
                found, cost = cpu_seconds(lambda run=run, path=path: run(path))
                sources = [Path(source).name for source, verdict in found if verdict != "scene"]
                if kind == "absent":
                    right = [not sources]
                    figures["absent: any match"][rival].append(bool(found))
                elif kind == "another shot":
                    right = [any(Path(one).name in truth for one, _ in found)]
                    figures["another shot: called a source"][rival].append(bool(sources))
                else:
                    right = [name in sources[: len(truth)] for name in truth]
                    figures["all kinds"][rival] += right
                figures[kind][rival] += right
                costs[kind if kind in ("absent", "another shot") else "held"][rival].append(cost)
                if rival == "ours" and not all(right) and kind != "another shot":
                    print(f"{path}: {sorted(truth)}, but {found}", file=sys.stderr)
    print(f"| Share right | Cases | {' | '.join(rivals)} |")
    for kind, by_rival in figures.items():
        print(f"| {kind} | {len(by_rival['ours'])} | " + " | ".join(f"{np.mean(one):.3f}" for one in by_rival.values()))
    for kind, by_rival in costs.items():
        print(f"| CPU ms, {kind} | | " + " | ".join(f"{1000 * np.mean(one):.1f}" for one in by_rival.values()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--alone", action="store_true", help="without the recipe")
    for option, default in {"--seed": 0, "--queries": 60, "--size": USUAL}.items():
        parser.add_argument(option, type=int, default=default)
    arguments = parser.parse_args()
    work = CACHE / f"match-{arguments.seed}"
    queries, fillers = make_set(work, arguments.seed, arguments.queries), list(mosaics(arguments.size - USUAL))
    cbir.describe(COREL[0], "keypoints")
    if not fillers:  # CPU time on one thread; more would only add waiting to both
        cv2.setNumThreads(1), faiss.omp_set_num_threads(1), threadpool_limits(1)
    index = cbir.ImageIndex.create(work / "index.cbir", "keypoints")
    added, cost = cpu_seconds(lambda: index.add(work / "archive", *fillers, jobs=None if fillers else 1))
    memory = sum(path.stat().st_size for kind in ("points", "faiss") for path in index.path.glob(f"*.{kind}"))
    print(f"{len(index):,} photos: {1000 * cost / len(index):.2f} CPU ms, {memory / len(index):,.0f} bytes each")
    print(f"FAISS took {added.faiss_seconds:.1f} s")
    rivals = {"ours": lambda path: [(one.path, one.kind) for one in index.match(path)]}
    if not (fillers or arguments.alone):
        recipe, cost = cpu_seconds(lambda: Recipe(sorted(map(str, (work / "archive").iterdir()))))
        print(f"The recipe: {1000 * cost / len(index):.2f} CPU ms each")
        rivals["recipe"] = lambda path: [(source, "source") for source in recipe.match(path)]
    cv2.setNumThreads(1), faiss.omp_set_num_threads(1), threadpool_limits(1)
    index.match_many([asked[0][0] for asked in queries.values()])
    report(queries, rivals)
    for jobs in (1, 2):
        taken = seconds(
            lambda jobs=jobs: index.match_many(
                [path for path, _ in queries["meme"] + queries["absent"][::4]], jobs=jobs
            )
        )
        print(f"A folder of memes and absent pictures on {jobs} cores: {taken:.1f} s")
