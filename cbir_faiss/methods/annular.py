"""The annular colour histogram (Rao, Srihari and Zhang, 1999; Lim and Lu §2.1)."""

import dataclasses

import numpy as np

from cbir_faiss.kernels import kernel
from cbir_faiss.methods.base import ColorMap
from cbir_faiss.methods.color_bins import BinnedMethod, bin_moments, color_bins
from cbir_faiss.methods.context import ImageContext
from cbir_faiss.metrics import Euclidean


@dataclasses.dataclass(frozen=True)
class Annular(BinnedMethod):
    """Each bin's pixels, counted in rings of equal width around its centroid. Rings do not accumulate."""

    rings: int = 4

    name = "annular"
    finds = "Same rings of colour"
    summary = "Each colour's pixels, counted in rings around its centre."
    metric = Euclidean()
    built_by_default = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_integers("rings", 1, 32)  # rings² · (A·d)² must fit in 63 bits

    @property
    def dim(self) -> int:
        return self.bins * self.rings

    def color_map(self, context: ImageContext) -> ColorMap:
        return super().color_map(context)._replace(entries=np.arange(self.dim) // self.rings)

    def describe(self, context: ImageContext) -> np.ndarray:
        area, sum_x, sum_y, _ = bin_moments(context, self.levels)
        # A tuple's length is known when compiling, which unrolls the loop over the ring edges.
        edges = tuple(range(self.rings))
        return _ring_counts(color_bins(context, self.levels), area, sum_x, sum_y, edges) / context.area


@kernel
def _ring_counts(
    bins: np.ndarray, area: np.ndarray, sum_x: np.ndarray, sum_y: np.ndarray, edges: tuple[int, ...]
) -> np.ndarray:
    # Pixels do fall on ring edges, so distances are compared as exact integers (A·d)².
    height, width = bins.shape
    rings = len(edges)
    farthest = np.zeros(len(area), np.int64)
    for y in range(height):
        for x in range(width):
            color = bins[y, x]
            squared = (area[color] * x - sum_x[color]) ** 2 + (area[color] * y - sum_y[color]) ** 2
            if squared > farthest[color]:
                farthest[color] = squared
    limits = np.empty((len(area), rings), np.int64)
    for color in range(len(area)):
        for edge in range(rings):
            limits[color, edge] = edge * edge * farthest[color] // (rings * rings)
    counts = np.zeros((len(area), rings), np.int32)
    for y in range(height):
        for x in range(width):
            color = bins[y, x]
            squared = (area[color] * x - sum_x[color]) ** 2 + (area[color] * y - sum_y[color]) ** 2
            ring = 0
            for edge in range(1, rings):
                ring += squared > limits[color, edge]
            counts[color, np.uint64(ring)] += 1
    return counts.ravel()
