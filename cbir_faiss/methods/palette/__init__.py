"""palette: a picture's 16 main colours and their shares, which is what a search by colours reads."""

import dataclasses

import numpy as np

from cbir_faiss.methods.base import PaletteMethod
from cbir_faiss.methods.context import ImageContext
from cbir_faiss.methods.palette import bound, matching, space
from cbir_faiss.methods.palette.clustering import clusters, occupied_cells
from cbir_faiss.methods.wishes import Wishes
from cbir_faiss.metrics.signature import COLORS, Signature

_ALIKE = 0.125
"""Half the width of the metric's kernel."""


@dataclasses.dataclass(frozen=True)
class Palette(PaletteMethod):
    name = "palette"
    finds = "Same palette"
    summary = "The main colours and their shares, as the eye judges colour."
    metric = Signature()
    built_by_default = True

    @property
    def dim(self) -> int:
        return 4 * COLORS

    def describe(self, context: ImageContext) -> np.ndarray:
        return _clustered(context, COLORS).ravel()

    sketches = staticmethod(bound.sketches_of)

    def costs(
        self, wishes: Wishes, matrix: np.ndarray, sketches: np.ndarray, allowed: np.ndarray, k: int
    ) -> tuple[np.ndarray, np.ndarray]:
        return matching.match(matching.as_array(wishes), matrix, sketches, allowed, k)

    def main_colors(self, context: ImageContext, count: int) -> dict[str, float]:
        found = _clustered(context, count)
        pairs = sorted(zip(found[0].tolist(), space.hex_colors(found[1:].T), strict=True))
        return {color: round(100 * share, 1) for share, color in reversed(pairs) if share >= 0.001}

    def shared_colors(self, first: np.ndarray, second: np.ndarray) -> list[tuple[str, float]]:
        ours, theirs = first.reshape(4, COLORS).copy(), second.reshape(4, COLORS).copy()
        gaps, shared = np.linalg.norm(ours[1:, :, None] - theirs[1:, None], axis=0), np.zeros(COLORS)
        for one, other in sorted(np.argwhere(gaps < _ALIKE).tolist(), key=lambda pair: gaps[*pair]):
            shared[one] += (both := min(ours[0, one], theirs[0, other]))
            ours[0, one], theirs[0, other] = ours[0, one] - both, theirs[0, other] - both
        names = space.hex_colors(ours[1:].T)
        return [(names[one], float(shared[one])) for one in np.argsort(-shared) if shared[one]]


def _clustered(context: ImageContext, count: int) -> np.ndarray:
    colors, shares = occupied_cells(context.packed)
    return clusters(np.ascontiguousarray(space.from_srgb(colors).T), shares, count)
