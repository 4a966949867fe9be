"""Keypoints: blobs and saddles at every scale, as extremes of the Hessian's determinant (Lindeberg, 1998)."""

import itertools
import math

import numpy as np
from numba.extending import register_jitable

from cbir_faiss.kernels import kernel
from cbir_faiss.matching.planes import blurred

SIGMA = 1.6
"""The finest scale of an octave, in its own pixels."""
_LEVELS = 3
_STEP = 2 ** (1 / _LEVELS)
_SMALLEST_OCTAVE = 14
_FAINTEST = np.float32(0.35**2)
_MOST_STRETCHED = 14
X, Y, SCALE, STRENGTH, OCTAVE, LEVEL = range(6)


class ScaleSpace:
    """Gaussian levels, by octave, and the keypoints that they hold."""

    def __init__(self, plane: np.ndarray, octaves: int | None = None) -> None:
        self.side = max(plane.shape)
        self.octaves: list[list[np.ndarray]] = []
        found = [np.empty((0, 6), np.float32)]
        base = blurred(plane, math.sqrt((SIGMA / _STEP) ** 2 - 0.25))
        while min(base.shape) >= _SMALLEST_OCTAVE and len(self.octaves) != octaves:
            levels, sigmas = [base], [SIGMA * _STEP**level for level in range(-1, _LEVELS + 1)]
            for before, after in itertools.pairwise(sigmas):
                levels.append(blurred(levels[-1], math.sqrt(after**2 - before**2)))
            responses = [_determinant(level, np.float32(sigma**4)) for level, sigma in zip(levels, sigmas, strict=True)]
            for level in range(1, _LEVELS + 1):
                finer, here, coarser = responses[level - 1 : level + 2]
                found.append(_peaks(finer, here, coarser, levels[level], len(self.octaves), level))
            self.octaves.append(levels)
            base = np.ascontiguousarray(levels[_LEVELS][::2, ::2])
        self.points = np.concatenate(found)
        """Columns `X` to `LEVEL`. Places and scales are in the plane's pixels, from its corner."""


def spread_out(points: np.ndarray, cell: float, count: int, coarseness: float) -> np.ndarray:
    """The `count` best. A point loses by each better one in its cell, or lettering would take every place."""
    merit = points[:, STRENGTH] * points[:, SCALE] ** coarseness
    cells = (points[:, X] // cell).astype(np.int64) * 4096 + (points[:, Y] // cell).astype(np.int64)
    order = np.lexsort((-merit, cells))
    rank = np.arange(len(order)) - np.searchsorted(cells[order], cells[order])
    return points[order[np.argsort(-merit[order] / (1 + rank), kind="stable")[:count]]]


@kernel
def _determinant(level: np.ndarray, norm: np.float32) -> np.ndarray:
    """Its size, so that saddles count as blobs do."""
    height, width = level.shape
    result = np.empty((height, width), np.float32)  # its first and last rows are never read
    for y in range(1, height - 1):
        above, row, below, out = level[y - 1], level[y], level[y + 1], result[y]
        out[0] = out[width - 1] = 0
        for x in range(width - 2):
            twice = row[x + 1] + row[x + 1]
            xx, yy = row[x] + row[x + 2] - twice, above[x + 1] + below[x + 1] - twice
            xy = np.float32(0.25) * (above[x] - above[x + 2] - below[x] + below[x + 2])
            out[x + 1] = norm * abs(xx * yy - xy * xy)
    return result


@kernel
def _peaks(
    finer: np.ndarray, here: np.ndarray, coarser: np.ndarray, image: np.ndarray, octave: int, level: int
) -> np.ndarray:
    height, width = here.shape
    found, count = np.empty((height * width // 16 + 1, 6), np.float32), 0
    is_peak = np.empty(width, np.uint8)
    for y in range(3, height - 3):
        above, row, below, under, over = here[y - 1], here[y], here[y + 1], finer[y], coarser[y]
        for x in range(width - 2):
            around = max(above[x], above[x + 1], above[x + 2], below[x], below[x + 1], below[x + 2])
            is_peak[x + 1] = row[x + 1] > max(around, row[x], row[x + 2], under[x + 1], over[x + 1], _FAINTEST)
        for x in range(3, width - 3):
            if not is_peak[x] or count == len(found):
                continue
            peak, rival = row[x], np.float32(0)
            for near_y in range(y - 1, y + 2):
                for near_x in range(x - 1, x + 2):
                    rival = max(rival, finer[near_y, near_x], coarser[near_y, near_x])
            trace = image[y, x - 1] + image[y, x + 1] + image[y - 1, x] + image[y + 1, x] - 4 * image[y, x]
            sigma = SIGMA * _STEP ** (level - 1)
            if peak <= rival or trace * trace * sigma**4 > _MOST_STRETCHED * peak:  # an edge has no place along it
                continue
            point = found[count]
            point[X] = (x + _vertex(row[x - 1], peak, row[x + 1])) * 2**octave + 0.5
            point[Y] = (y + _vertex(above[x], peak, below[x])) * 2**octave + 0.5
            point[SCALE] = sigma * _STEP ** _vertex(under[x], peak, over[x]) * 2**octave
            point[STRENGTH], point[OCTAVE], point[LEVEL] = np.sqrt(peak), octave, level
            count += 1
    return found[:count].copy()


@register_jitable
def _vertex(before: float, peak: float, after: float) -> float:
    """Of the parabola through three values, from the middle one."""
    return 0.5 * (after - before) / (2 * peak - before - after + 1e-12)
