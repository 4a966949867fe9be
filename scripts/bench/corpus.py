"""A million descriptors of real-photo crops, and queries from other photos. Cached outside the repository."""

import functools
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from common import CACHE, photos
from PIL import Image

from cbir_faiss import ImageContext, Metric, describe_many, get_method
from cbir_faiss.images import read_picture

SIZE = 1_000_000
CHUNK = 5_000
EMBEDDINGS = ("dinov2", "siglip")


@functools.cache
def _sources() -> list[Image.Image]:
    return [read_picture(path, longest=192).image for path in photos("corel10800")]


def crops(seed: int, count: int) -> Iterator[Image.Image]:
    """Random crops (40 to 100% of each side) with random gamma and channel gain."""
    random = np.random.default_rng(seed)
    ramp = np.arange(256) / 255
    for _ in range(count):
        photo = _sources()[random.integers(len(_sources()))]
        width, height = (round(side * random.uniform(0.4, 1)) for side in photo.size)
        x, y = int(random.integers(photo.width - width + 1)), int(random.integers(photo.height - height + 1))
        curves = 255 * ramp ** random.uniform(0.8, 1.25) * random.uniform(0.9, 1.1, (3, 1))
        table = np.rint(curves.clip(0, 255)).astype(int).ravel().tolist()
        yield photo.crop((x, y, x + width, y + height)).point(table)


def _describe_chunk(names: Sequence[str], seed: int) -> list[np.ndarray]:
    contexts = [ImageContext(crop) for crop in crops(seed, CHUNK)]
    return [get_method(name).describe_batch(contexts) for name in names]


def _path(name: str):
    return CACHE / f"corpus-{name}-{get_method(name).revision}.npy"


def build(names: Sequence[str]) -> None:
    names = [name for name in names if not _path(name).exists()]
    if not names:
        return
    CACHE.mkdir(parents=True, exist_ok=True)
    partial = [_path(name).with_suffix(".part") for name in names]
    matrices = [
        np.lib.format.open_memmap(path, "w+", np.float32, (SIZE, get_method(name).dim))
        for name, path in zip(names, partial, strict=True)
    ]
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        for seed, blocks in enumerate(pool.map(functools.partial(_describe_chunk, names), range(SIZE // CHUNK))):
            for matrix, block in zip(matrices, blocks, strict=True):
                matrix[seed * CHUNK : (seed + 1) * CHUNK] = block
    for name, path in zip(names, partial, strict=True):
        path.rename(_path(name))


def _embeddings(name: str) -> Path:
    """A million real ones would take hours. Each is a photo's, moved towards another's and by noise of their spread."""
    if not (path := CACHE / f"corpus-{name}.npy").exists():
        real, random = describe_many(photos("corel10800")[::3], name), np.random.default_rng(0)
        centred = real - real.mean(axis=0)
        _, strengths, axes = np.linalg.svd(centred / np.sqrt(len(real)), full_matrices=False)
        rows = np.empty((SIZE, real.shape[1]), np.float32)
        for block in np.split(rows, SIZE // CHUNK):
            first, second = random.integers(len(real), size=(2, CHUNK))
            noise = random.standard_normal(block.shape, np.float32) * strengths @ axes
            block[:] = real[first] + random.uniform(0, 0.6, (CHUNK, 1)) * centred[second] + 0.35 * noise
        np.save(path, rows)
    return path


def metric_of(name: str) -> Metric:
    return get_method(name).metric


def corpus(name: str, size: int = SIZE) -> np.ndarray:
    if name not in EMBEDDINGS:
        build([name])
    return np.load(_embeddings(name) if name in EMBEDDINGS else _path(name), mmap_mode="r")[:size]


def queries(name: str) -> np.ndarray:
    """All of ukbench200 and wang1000, shrunk like the corpus, in a fixed random order."""
    if not (saved := CACHE / f"queries-{name}.npy").exists():
        paths = np.random.default_rng(0).permutation(photos("ukbench200") + photos("wang1000"))
        np.save(saved, describe_many((read_picture(path, longest=192).image for path in paths), name))
    return np.load(saved)


if __name__ == "__main__":
    build(sys.argv[1:])
