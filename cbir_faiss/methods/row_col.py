"""Kekre and Patil's row and column statistics. All are population statistics of samples from 0 to 255."""

import dataclasses
import itertools
from typing import ClassVar

import numpy as np

from cbir_faiss.kernels import kernel
from cbir_faiss.methods.base import Method
from cbir_faiss.methods.context import ImageContext, shared
from cbir_faiss.metrics import Euclidean


@dataclasses.dataclass(frozen=True)
class RowColMean(Method):
    """The standard deviation of the row means and of the column means, for R, G and B (§II)."""

    name = "row-col-mean"
    finds = "Same bands of colour"
    summary = "How much the colour changes from row to row and column to column."
    aspects: ClassVar = {
        f"{channel}, from {line} to {line}": slice(place, place + 1)
        for place, (channel, line) in enumerate(itertools.product(("Red", "Green", "Blue"), ("row", "column")))
    }
    metric = Euclidean()
    built_by_default = True

    @property
    def dim(self) -> int:
        return 6

    def describe(self, context: ImageContext) -> np.ndarray:
        return _line_statistics(context)[0]


@dataclasses.dataclass(frozen=True)
class RowColVariance(RowColMean):
    """The same for the row and column variances (§III)."""

    name = "row-col-variance"
    finds = "Same bands of contrast"
    summary = "How much the contrast changes from row to row and column to column."

    def describe(self, context: ImageContext) -> np.ndarray:
        return _line_statistics(context)[1]


@shared
def _line_statistics(context: ImageContext) -> np.ndarray:
    return _deviations(context.packed)


@kernel
def _deviations(packed: np.ndarray) -> np.ndarray:
    i32 = np.int32
    height, width = packed.shape
    deviations = np.empty((2, 6))
    for channel in range(3):
        shift = i32(8 * channel)
        row_sums, row_squares = np.zeros(height, i32), np.zeros(height, i32)
        column_sums, column_squares = np.zeros(width, i32), np.zeros(width, i32)
        for y in range(height):
            total, squares = i32(0), i32(0)
            for x in range(width):
                sample = i32(np.uint8(i32(packed[y, x]) >> shift))
                total = i32(total + sample)
                squares = i32(squares + sample * sample)
                column_sums[x] += sample
                column_squares[x] += sample * sample
            row_sums[y], row_squares[y] = total, squares
        row, column = 2 * channel, 2 * channel + 1
        deviations[0, row], deviations[1, row] = _spread(row_sums, row_squares, width)
        deviations[0, column], deviations[1, column] = _spread(column_sums, column_squares, height)
    return deviations


@kernel
def _spread(sums: np.ndarray, squares: np.ndarray, length: int) -> tuple[float, float]:
    """The standard deviations of the lines' means and variances, exactly 0 where all lines are alike.

    They are written out, since numba takes seconds to compile `std`.
    """
    means = mean_squares = variances = variance_squares = 0.0
    for line in range(len(sums)):  # counted from the first line, so that equal lines give no rounding error
        mean = float(sums[line] - sums[0])
        variance = float(length * (squares[line] - squares[0]) - (sums[line] - sums[0]) * (sums[line] + sums[0]))
        means, mean_squares = means + mean, mean_squares + mean * mean
        variances, variance_squares = variances + variance, variance_squares + variance * variance
    count = len(sums)
    return (
        np.sqrt(max(mean_squares / count - (means / count) ** 2, 0.0)) / length,
        np.sqrt(max(variance_squares / count - (variances / count) ** 2, 0.0)) / length**2,
    )
