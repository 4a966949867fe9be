"""A small, seeded gallery of drawn pictures, laid out as `<theme>/<file>`."""

import secrets
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from cbir_faiss.arguments import worker_count
from cbir_faiss.collection import ImageIndex
from cbir_faiss.demo.canvas import Canvas
from cbir_faiss.demo.scenes import SCENES
from cbir_faiss.progress import Progress, no_progress
from cbir_faiss.store.faults import storage_errors
from cbir_faiss.store.home import home

INDEX_NAME = "demo-gallery"


def draw_gallery(
    folder: Path, per_theme: int = 16, size: tuple[int, int] = (600, 400), progress: Progress = no_progress
) -> None:
    """Draw the pictures that `folder` lacks."""

    def draw(job: tuple[int, str, int]) -> None:
        seed, theme, number = job
        path = folder / theme / f"{theme}-{number + 1:02}.jpg"
        if not path.exists():
            canvas = Canvas(size, np.random.default_rng([seed, number]))
            SCENES[theme](canvas)
            path.parent.mkdir(parents=True, exist_ok=True)
            unfinished = path.with_name(f"._{secrets.token_hex(4)}")  # a name that indexing passes over
            canvas.finished().save(unfinished, "JPEG", quality=90)
            unfinished.replace(path)

    jobs = [(seed, theme, number) for seed, theme in enumerate(SCENES) for number in range(per_theme)]
    with storage_errors(folder), ThreadPoolExecutor(worker_count()) as pool:
        for done, _ in enumerate(pool.map(draw, jobs), 1):
            progress("Drawing", done, len(jobs))


def prepare_demo(progress: Progress = no_progress) -> str:
    """Draw and index the gallery in the user's data directory. Returns the index's name."""
    folder = home() / INDEX_NAME
    draw_gallery(folder, progress=progress)
    ImageIndex.update(INDEX_NAME, folder, progress=progress)
    return INDEX_NAME
