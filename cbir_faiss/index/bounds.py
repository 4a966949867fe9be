"""Exact searches by distance that measure few rows, because a small sketch of each row rules most of them out.

A row's embedding is split into its part along the leading axes, kept in bytes, and the rest, of which only the length
is kept. The gap between two embeddings then lies between limits, and the metric says what a gap means for a distance.
"""

import threading
import weakref

import numpy as np

from cbir_faiss.index.axes import count_for_share, principal_axes
from cbir_faiss.index.parallel import map_blocks, serial_blas
from cbir_faiss.index.rows import Rows
from cbir_faiss.kernels import kernel, read_only
from cbir_faiss.metrics import Metric

LEAST_ROWS = 100_000
_PATIENCE = 2
"""Sketching costs about ten scans, so it waits until so many searches have shown that more may come."""
_VARIANCE, _FEWEST_AXES, _MOST_AXES = 0.9, 16, 96
"""With less, the limits are too wide to single out the farthest rows."""
_BLOCK, _SAMPLE, _TOGETHER = 2048, 8192, 8
_UNSKETCHED_SHARE = 0.05
_ROUNDING = 2e-3
"""Of an embedding's length. It covers the `float32` sums here and in the metric."""


class Sketches:
    def __init__(self, metric: Metric, matrix: np.ndarray) -> None:
        self._metric, self.covered = metric, len(matrix)
        sample = metric.map_rows(read_only(matrix[:: max(1, len(matrix) // _SAMPLE)].copy()))
        self._mean, axes, variances = principal_axes(sample)
        count = min(max(count_for_share(variances, _VARIANCE), _FEWEST_AXES), _MOST_AXES, len(axes))
        self._axes = np.zeros((len(axes), -(-count // _TOGETHER) * _TOGETHER), np.float32)
        self._axes[:, :count] = axes[:, :count]
        self._steps = np.abs((sample - self._mean) @ self._axes).max(axis=0).clip(1e-20) / 127
        blocks = -(-len(matrix) // _BLOCK)
        self._codes = np.zeros((blocks, len(self._steps), _BLOCK), np.int8)
        self._lengths = np.zeros((blocks, 3, _BLOCK), np.float32)

        def sketch(part: slice) -> float:
            along, rest, slack = self._split(embedded := metric.map_rows(matrix[part]))
            kept = (codes := np.rint(along / self._steps).clip(-127, 127)) * self._steps
            lengths = (kept * kept).sum(axis=1), rest, slack + np.linalg.norm(along - kept, axis=1)
            self._codes[part.start // _BLOCK, :, : len(codes)] = codes.T
            self._lengths[part.start // _BLOCK, :, : len(codes)] = lengths
            return _longest(embedded)

        with serial_blas():
            self.longest = max(map_blocks(sketch, len(matrix), _BLOCK))

    def _split(self, embedded: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The parts along the axes, the length of the rest, and how much rounding may have changed either."""
        along = (centred := embedded - self._mean) @ self._axes
        squared = np.einsum("ij,ij->i", centred, centred)
        rest = np.sqrt((squared - np.einsum("ij,ij->i", along, along)).clip(0))
        return along, rest, _ROUNDING * (np.sqrt(squared) + np.linalg.norm(self._mean))

    def gaps(self, query: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The least and the greatest squared gap that each of `count` rows may have from one query."""
        (along,), (rest,), (slack,) = self._split(self._metric.map_queries(query))
        least, most = np.empty((2, max(count, len(self._codes) * _BLOCK)), np.float32)

        def bound(part: slice) -> None:
            rows = slice(part.start * _BLOCK, part.stop * _BLOCK)
            _gaps(along, rest, slack, self._steps, self._codes[part], self._lengths[part], least[rows], most[rows])

        map_blocks(bound, len(self._codes), 256)
        least[self.covered :], most[self.covered :] = 0, np.inf
        return least[:count], most[:count]


class Bounded:
    """One query's limits for all rows."""

    def __init__(self, metric: Metric, rows: Rows, sketches: Sketches, query: np.ndarray) -> None:
        self._metric, self._rows, self._query, self._covered = metric, rows, query, sketches.covered
        self._least, self._most = sketches.gaps(query, len(rows))
        self._squared_lengths = sketches.longest + _longest(metric.map_queries(query))

    def within(self, radius: float, allowed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The distances under `radius`, and their rows."""
        rows = np.flatnonzero(self._least <= self._metric.squared_gaps(max(radius, 0))[1])
        distances = self._measured(rows := rows[allowed[rows]])
        return distances[distances < radius], rows[distances < radius]

    def largest(self, allowed: np.ndarray) -> tuple[float, int]:
        """The largest distance to an allowed row, and that row. There must be one."""
        likely = self._most[: self._covered // _BLOCK * _BLOCK].reshape(-1, _BLOCK).argmax(axis=1)
        likely += _BLOCK * np.arange(len(likely))
        known = float(self._measured(likely[allowed[likely]]).max(initial=0))
        rows = np.flatnonzero(self._most >= self._metric.least_gap(known, self._squared_lengths))
        distances = self._measured(rows := rows[allowed[rows]])
        return float(distances.max()), int(rows[distances.argmax()])

    def _measured(self, rows: np.ndarray) -> np.ndarray:
        def measure(part: slice) -> np.ndarray:
            return self._metric.measure(self._query, self._rows.matrix, rows[part])[0]

        return np.concatenate([np.empty(0, np.float32), *map_blocks(measure, len(rows), 4096)])


def _longest(embedded: np.ndarray) -> float:
    """A limit on these rows' squared lengths, with room for the rounding of any `float32` sum over a row."""
    return float(np.einsum("ij,ij->i", embedded, embedded).max()) * (1 + embedded.shape[1] * 2**-22)


_known: weakref.WeakKeyDictionary[Rows, Sketches | int] = weakref.WeakKeyDictionary()
_sketching = threading.Lock()


def sketches_for(metric: Metric, rows: Rows, searches: int = 1) -> Sketches | None:
    """None while a scan is the better choice. Sketches live in memory, for as long as their rows do."""
    if not metric.bounds_gaps or len(rows) < LEAST_ROWS:
        return None
    with _sketching:
        known = _known.get(rows, 0)
        if isinstance(known, Sketches) and len(rows) - known.covered > _UNSKETCHED_SHARE * len(rows):
            known = 0
        if isinstance(known, int):
            known = known + searches if known + searches <= _PATIENCE else Sketches(metric, rows.matrix)
        _known[rows] = known
        return known if isinstance(known, Sketches) else None


@kernel
def _gaps(
    along: np.ndarray,
    rest: np.float32,
    slack: np.float32,
    steps: np.ndarray,
    codes: np.ndarray,
    lengths: np.ndarray,
    least: np.ndarray,
    most: np.ndarray,
) -> None:
    f32, own = np.float32, np.float32(0)
    for value in along:
        own += value * value
    for block in range(len(codes)):
        products = np.zeros(_BLOCK, f32)
        for first in range(0, len(along), _TOGETHER):
            _add_columns(products, along[first:], steps[first:], codes[block, first:])
        low, high = least[block * _BLOCK :], most[block * _BLOCK :]
        for row in range(_BLOCK):
            gap = np.sqrt(max(own + lengths[block, 0, row] - f32(2) * products[row], f32(0)))
            theirs, doubt = lengths[block, 1, row], slack + lengths[block, 2, row]
            low[row] = max(gap - doubt, f32(0)) ** 2 + max(abs(rest - theirs) - doubt, f32(0)) ** 2
            high[row] = (gap + doubt) ** 2 + (rest + theirs + doubt) ** 2


@kernel
def _add_columns(products: np.ndarray, query: np.ndarray, steps: np.ndarray, codes: np.ndarray) -> None:
    """Add the products of `_TOGETHER` coordinates with as many rows of bytes."""
    f32 = np.float32
    a, b, c, d = query[0] * steps[0], query[1] * steps[1], query[2] * steps[2], query[3] * steps[3]
    e, f, g, h = query[4] * steps[4], query[5] * steps[5], query[6] * steps[6], query[7] * steps[7]
    for row in range(len(products)):
        total = a * f32(codes[0, row]) + b * f32(codes[1, row])
        total += c * f32(codes[2, row]) + d * f32(codes[3, row])
        total += e * f32(codes[4, row]) + f * f32(codes[5, row])
        products[row] += total + g * f32(codes[6, row]) + h * f32(codes[7, row])
