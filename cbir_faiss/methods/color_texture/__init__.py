"""color-texture: soft colour, local binary patterns and patch residuals, under one fitted projection.

`scripts/fit_color_texture.py` makes the constants.
"""

import dataclasses
import functools
from importlib import resources
from typing import ClassVar

import numpy as np

from cbir_faiss.kernels import kernel
from cbir_faiss.methods.base import ColorMap, Method
from cbir_faiss.methods.color_texture import colors
from cbir_faiss.methods.color_texture.features import measure
from cbir_faiss.methods.color_texture.pyramid import reduced
from cbir_faiss.methods.context import ImageContext
from cbir_faiss.metrics import Euclidean

PROJECTED = 128
# The projection was fitted on photos. Plain colour beside it keeps drawings and flat designs apart too.
_COLOR_WEIGHT = 0.55

type Constants = dict[str, np.ndarray]


@functools.cache
def _constants() -> Constants:
    with (resources.files(__package__) / "constants.npz").open("rb") as file:
        return dict(np.load(file))


@dataclasses.dataclass(frozen=True)
class ColorTexture(Method):
    name = "color-texture"
    finds = "Looks alike"
    summary = "Colour, texture and rough layout together: the best all-round choice."
    aspects: ClassVar = {
        "Texture, layout and their colours": slice(PROJECTED),
        "Overall colour": slice(PROJECTED, None),
    }
    metric = Euclidean()
    built_by_default = True

    @property
    def dim(self) -> int:
        return PROJECTED + colors.BINS

    def color_map(self, context: ImageContext) -> ColorMap:
        return ColorMap(colors.nearest_bins(context.packed), np.arange(-PROJECTED, colors.BINS).clip(-1))

    def describe(self, context: ImageContext) -> np.ndarray:
        return descriptor(reduced(context), _constants())


def descriptor(packed: np.ndarray, constants: Constants) -> np.ndarray:
    features, histogram = measure(packed, constants["units"], constants["words"])
    return _project(features - constants["mean"], constants["projection"], constants["steps"], histogram)


@kernel
def _project(features: np.ndarray, projection: np.ndarray, steps: np.ndarray, histogram: np.ndarray) -> np.ndarray:
    """`projection` holds bytes, and `steps` each of its rows' scale. The result has unit length."""
    result, squared = np.empty(len(projection) + len(histogram), np.float32), np.float32(0)
    for row in range(len(projection)):
        total = np.float32(0)
        for column in range(len(features)):
            total += np.float32(projection[row, column]) * features[column]
        result[row] = total * steps[row]
        squared += result[row] * result[row]
    length = np.float32(np.sqrt(1 + _COLOR_WEIGHT**2))
    for row in range(len(projection)):
        result[row] /= np.sqrt(squared) * length
    for color in range(len(histogram)):
        result[len(projection) + color] = np.float32(_COLOR_WEIGHT) * histogram[color] / length
    return result
