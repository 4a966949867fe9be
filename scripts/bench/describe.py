"""File to descriptor on one thread, beside the OpenCV recipe and Pillow's bare reduced decode."""

from collections.abc import Callable
from functools import partial

import cv2
from common import photos, side_by_side
from PIL import Image

import cbir_faiss as cbir
from cbir_faiss.images.geometry import working_size

PAPERS = "histogram annular sch geostat correlogram msf remsf row-col-mean row-col-variance"


def opencv_recipe(path: str) -> object:
    hsv = cv2.cvtColor(cv2.imread(path), cv2.COLOR_BGR2HSV)
    return cv2.calcHist([hsv], [0, 1, 2], None, [21, 3, 3], [0, 180, 0, 256, 0, 256])


def reduced_decode(path: str) -> None:
    with Image.open(path) as image:
        image.draft("RGB", working_size(*image.size))
        image.load()


def compare(name: str, jobs: dict[str, Callable[[str], object]], rounds: int) -> None:
    paths = photos(name)
    runs = {label: lambda job=job: [job(path) is None for path in paths] for label, job in jobs.items()}
    timings = side_by_side(runs, rounds)
    print(f"\n| {name} | ms per image | × recipe | × decode |\n|---|---|---|---|")
    for label, taken in timings.items():
        ratios = f"{taken / timings['OpenCV recipe']:.2f} | {taken / timings['Pillow reduced decode']:.2f}"
        print(f"| {label} | {1000 * taken / len(paths):.3f} | {ratios} |")


if __name__ == "__main__":
    cv2.setNumThreads(1)
    peers = {"OpenCV recipe": opencv_recipe, "Pillow reduced decode": reduced_decode}
    together = {"all nine": partial(cbir.describe_all, methods=PAPERS.split()), "defaults": cbir.describe_all}
    singles = {m.name: partial(cbir.describe, method=m) for m in cbir.list_methods() if m.built_by_default}
    compare("wang1000", peers | singles | together, rounds=5)
    compare("camera", peers | together, rounds=9)
