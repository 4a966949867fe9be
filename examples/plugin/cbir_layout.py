"""An example plug-in: the mean colour of each cell of a grid."""

import dataclasses

import numpy as np
from PIL import Image

import cbir_faiss as cbir


@dataclasses.dataclass(frozen=True)
class Layout(cbir.Method):
    cells: int = 4

    name = "layout"
    summary = "Which colour lies where."
    metric = cbir.get_metric("euclidean")

    @property
    def dim(self) -> int:
        return 3 * self.cells**2

    def describe(self, context: cbir.ImageContext) -> np.ndarray:
        return np.asarray(context.image.resize((self.cells, self.cells), Image.Resampling.BOX)).ravel() / 255
