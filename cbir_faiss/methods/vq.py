"""vq: a histogram of the codewords of 4×4 colour blocks (after Teng and Lu, 2001). `scripts/fit_vq.py` makes them."""

import dataclasses
import functools
from importlib import resources

import numpy as np

from cbir_faiss.kernels import kernel
from cbir_faiss.methods.base import Method
from cbir_faiss.methods.context import ImageContext
from cbir_faiss.metrics import Intersection

SIDE, WORDS = 4, 512


@dataclasses.dataclass(frozen=True)
class Vq(Method):
    name = "vq"
    finds = "Same small patterns"
    summary = "How often each small pattern of colour occurs, wherever it lies."
    metric = Intersection()

    @property
    def dim(self) -> int:
        return WORDS

    def describe(self, context: ImageContext) -> np.ndarray:
        nearest = _nearest_words(blocks_of(context.pixels), np.ascontiguousarray(codebook().T))
        return np.bincount(nearest, minlength=WORDS) / len(nearest)


@functools.cache
def codebook() -> np.ndarray:
    with (resources.files(__package__) / "vq.npz").open("rb") as file:
        return np.load(file)["words"].astype(np.float32)


def blocks_of(pixels: np.ndarray) -> np.ndarray:
    """(n, 48). The last row and column are repeated to fill the last blocks."""
    padded = np.pad(pixels, [(0, -side % SIDE) for side in pixels.shape[:2]] + [(0, 0)], "edge")
    blocks = padded.reshape(len(padded) // SIDE, SIDE, -1, 3 * SIDE).swapaxes(1, 2)
    return blocks.reshape(-1, 3 * SIDE**2).astype(np.float32)


@kernel
def _nearest_words(blocks: np.ndarray, columns: np.ndarray) -> np.ndarray:
    nearest, distances = np.empty(len(blocks), np.int64), np.empty(columns.shape[1], np.float32)
    for block in range(len(blocks)):
        distances[:] = 0
        for entry in range(len(columns)):
            for word in range(len(distances)):
                distances[word] += (blocks[block, entry] - columns[entry, word]) ** 2
        nearest[block] = distances.argmin()
    return nearest
