"""The colour histogram (Swain and Ballard, 1991)."""

import dataclasses

import numpy as np

from cbir_faiss.methods.color_bins import BinnedMethod, bin_areas
from cbir_faiss.methods.context import ImageContext
from cbir_faiss.metrics import Intersection


@dataclasses.dataclass(frozen=True)
class Histogram(BinnedMethod):
    """Each bin's share of the pixels."""

    name = "histogram"
    finds = "Same colours"
    summary = "How much of each colour there is, wherever it lies."
    metric = Intersection()
    built_by_default = True

    @property
    def dim(self) -> int:
        return self.bins

    def describe(self, context: ImageContext) -> np.ndarray:
        return bin_areas(context, self.levels) / context.area
