"""palette: a picture's 16 main colours and their shares, which is what a search by colours reads."""

import dataclasses

import numpy as np

from cbir_faiss.methods.base import Method
from cbir_faiss.methods.context import ImageContext
from cbir_faiss.methods.palette import space
from cbir_faiss.methods.palette.clustering import clusters, occupied_cells
from cbir_faiss.metrics.signature import COLORS, Signature


@dataclasses.dataclass(frozen=True)
class Palette(Method):
    name = "palette"
    summary = "The main colours and their shares, as the eye judges colour."
    metric = Signature()
    built_by_default = True

    @property
    def dim(self) -> int:
        return 4 * COLORS

    def describe(self, context: ImageContext) -> np.ndarray:
        return _clustered(context, COLORS).ravel()


def _clustered(context: ImageContext, count: int) -> np.ndarray:
    colors, shares = occupied_cells(context.packed)
    return clusters(np.ascontiguousarray(space.from_srgb(colors).T), shares, count)


def main_colors(context: ImageContext, count: int) -> dict[str, float]:
    """Percentages by hex colour, largest first."""
    found = _clustered(context, count)
    pairs = sorted(
        zip(found[0].tolist(), (f"#{rgb.tobytes().hex()}" for rgb in space.to_srgb(found[1:].T)), strict=True)
    )
    return {color: round(100 * share, 1) for share, color in reversed(pairs) if share >= 0.001}
