"""palette: a picture's 16 main colours and their shares, which is what a search by colours reads."""

import dataclasses

import numpy as np

from cbir_faiss.methods.base import PaletteMethod
from cbir_faiss.methods.context import ImageContext
from cbir_faiss.methods.palette import matching, space
from cbir_faiss.methods.palette.clustering import clusters, occupied_cells
from cbir_faiss.methods.wishes import Wishes
from cbir_faiss.metrics.signature import COLORS, Signature


@dataclasses.dataclass(frozen=True)
class Palette(PaletteMethod):
    name = "palette"
    summary = "The main colours and their shares, as the eye judges colour."
    metric = Signature()
    built_by_default = True

    @property
    def dim(self) -> int:
        return 4 * COLORS

    def describe(self, context: ImageContext) -> np.ndarray:
        return _clustered(context, COLORS).ravel()

    def costs(self, wishes: Wishes, matrix: np.ndarray, allowed: np.ndarray, k: int) -> np.ndarray:
        return matching.match(matching.as_array(wishes), matrix, allowed, k)

    def main_colors(self, context: ImageContext, count: int) -> dict[str, float]:
        found = _clustered(context, count)
        names = (f"#{rgb.tobytes().hex()}" for rgb in space.to_srgb(found[1:].T))
        pairs = sorted(zip(found[0].tolist(), names, strict=True))
        return {color: round(100 * share, 1) for share, color in reversed(pairs) if share >= 0.001}


def _clustered(context: ImageContext, count: int) -> np.ndarray:
    colors, shares = occupied_cells(context.packed)
    return clusters(np.ascontiguousarray(space.from_srgb(colors).T), shares, count)
