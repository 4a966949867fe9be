"""The colour coherence vector (Pass, Zabih and Miller, 1996)."""

import dataclasses

import numpy as np
from PIL import ImageFilter

from cbir_faiss.errors import InvalidInputError
from cbir_faiss.kernels import kernel
from cbir_faiss.methods.base import ColorMap, Method
from cbir_faiss.methods.context import ImageContext
from cbir_faiss.methods.correlogram import COLORS, rgb_colors
from cbir_faiss.metrics import Intersection


@dataclasses.dataclass(frozen=True)
class Ccv(Method):
    """Per RGB colour of the blurred picture: the share of pixels in large 8-connected regions, then in small.

    The paper's L1 distance between such rows is twice their intersection distance.
    """

    coherence: float = 0.01
    """The share of the picture that a region must cover to count as large."""

    name = "ccv"
    finds = "Same solid areas"
    summary = "Colours, split by whether they form large regions or specks."
    metric = Intersection()

    def __post_init__(self) -> None:
        if not (isinstance(self.coherence, int | float) and 0 < self.coherence <= 1):
            raise InvalidInputError(f"ccv cannot take coherence={self.coherence!r}. Give a share such as 0.01.")

    @property
    def dim(self) -> int:
        return 2 * COLORS

    def color_map(self, context: ImageContext) -> ColorMap:
        return ColorMap(rgb_colors(_blurred(context), 0)[:-1], np.arange(self.dim) // 2)

    def describe(self, context: ImageContext) -> np.ndarray:
        return _coherence(rgb_colors(_blurred(context), 1), self.coherence * context.area) / context.area


def _blurred(context: ImageContext) -> np.ndarray:
    return ImageContext(context.image.filter(ImageFilter.BoxBlur(1))).packed


@kernel
def _coherence(colors: np.ndarray, least: float) -> np.ndarray:
    """Flood-fills each region. `colors` has a border at the sides and below, and is used up."""
    stride = colors.shape[1]
    flat = colors.ravel()
    counts = np.zeros((COLORS, 2))
    region = np.empty(len(flat), np.int32)
    for seed in range(len(flat)):
        color = flat[seed]
        if color >= COLORS:
            continue
        region[0], flat[seed], size, visited = seed, COLORS, 1, 0
        while visited < size:
            for step in (-stride - 1, -stride, -stride + 1, -1, 1, stride - 1, stride, stride + 1):
                neighbor = region[visited] + step
                if neighbor >= 0 and flat[neighbor] == color:
                    region[size], flat[neighbor] = neighbor, COLORS
                    size += 1
            visited += 1
        counts[color, int(size < least)] += size
    return counts.ravel()
