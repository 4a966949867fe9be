"""What every metric provides."""

import math
from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from cbir_faiss.errors import InvalidInputError
from cbir_faiss.kernels import brief_kernel, read_only

LARGEST_VALUE = 1e15
"""Squares of larger values would overflow `float32` sums."""
_LARGEST_BITS, _SIGN = int(np.float32(LARGEST_VALUE).view(np.uint32)), np.uint32(2**31)


class Metric(ABC):
    """A true distance, and a map into a space where L2 distance roughly agrees with it."""

    name: ClassVar[str]
    embedding_version: ClassVar[int] = 1
    allows_negative: ClassVar[bool] = False
    bounds_gaps: ClassVar[bool] = False
    """Whether `squared_gaps` says anything."""
    outward_pull: ClassVar[float] = 0.0
    """From 0 to 1: how far a query's true neighbours tend to lie beyond those of its embedding, seen from the mean."""

    @abstractmethod
    def measure(self, queries: np.ndarray, matrix: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Distances from each query to each of `matrix[rows]`, for inputs that `checked` returned."""

    @abstractmethod
    def map_rows(self, matrix: np.ndarray) -> np.ndarray:
        """The embedding of checked rows."""

    def map_queries(self, matrix: np.ndarray) -> np.ndarray:
        """The embedding of checked queries."""
        return self.map_rows(matrix)

    def squared_gaps(self, distance: float) -> tuple[float, float]:
        """The least and the greatest squared L2 gap between the embeddings of two rows at this distance."""
        return 0.0, math.inf

    def least_gap(self, distance: float, squared_lengths: float) -> float:
        """As in `squared_gaps`, for two embeddings whose squared lengths sum to no more than `squared_lengths`."""
        return self.squared_gaps(distance)[0]

    def embedded_dim(self, dim: int) -> int:
        """The width of the embedding of descriptors of length `dim`."""
        return self.map_rows(read_only(np.empty((0, dim), np.float32))).shape[1]

    def distances(self, query: ArrayLike, descriptors: ArrayLike) -> np.ndarray:
        """Exact distances from one descriptor to each row of `descriptors`."""
        matrix = self.checked(descriptors)
        queries = self.checked(query, matrix.shape[1])
        if len(queries) != 1:
            raise InvalidInputError(f"Got {len(queries)} queries. Give one descriptor and a matrix.")
        return self.measure(queries, matrix, np.arange(len(matrix)))[0]

    def embed(self, descriptors: ArrayLike) -> np.ndarray:
        """`float32` rows to store in any L2 vector index."""
        return self.map_rows(self.checked(descriptors))

    def embed_queries(self, queries: ArrayLike) -> np.ndarray:
        """`float32` rows to search such an index with."""
        return self.map_queries(self.checked(queries))

    def checked(self, descriptors: ArrayLike, dim: int | None = None) -> np.ndarray:
        """`descriptors` as a read-only C-ordered `float32` matrix. One vector becomes one row."""
        try:
            matrix = np.ascontiguousarray(descriptors, dtype=np.float32)
        except (TypeError, ValueError) as error:
            raise InvalidInputError(f"Descriptors must be a matrix of numbers: {error}") from error
        given = matrix.shape
        if matrix.ndim == 1:
            matrix = matrix[None]
        if matrix.ndim != 2 or not matrix.shape[1] or dim not in (None, matrix.shape[1]):
            raise InvalidInputError(f"Descriptors have shape {given}. Give shape (n, {dim or 'dim'}).")
        self.check_dim(matrix.shape[1])
        checked = read_only(matrix)
        if matrix.size:
            largest, has_negatives = _extremes(checked)
            if largest > _LARGEST_BITS:
                row = np.argmin((np.abs(matrix) <= LARGEST_VALUE).all(axis=1))
                raise InvalidInputError(
                    f"Row {row} holds NaN, infinity or a value past {LARGEST_VALUE:g}. Fix it or leave it out."
                )
            if has_negatives and not self.allows_negative:
                raise InvalidInputError(
                    f"Row {np.argmin(matrix.min(axis=1))} holds a negative value, which the {self.name} metric "
                    "forbids. Use histograms, or the euclidean metric."
                )
            self.check_rows(checked)
        return checked

    def check_dim(self, dim: int) -> None:  # noqa: B027
        """Raise `InvalidInputError` if descriptors cannot have this length."""

    def check_rows(self, matrix: np.ndarray) -> None:  # noqa: B027
        """Raise `InvalidInputError` if finite rows break a further rule of this metric."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


@brief_kernel
def _extremes(matrix: np.ndarray) -> tuple[int, bool]:
    """The bits of the largest magnitude, which order as floats do with NaN last; and whether any value is below 0."""
    bits, largest, highest = matrix.view(np.uint32), np.uint32(0), np.uint32(0)
    for row in range(len(bits)):
        for column in range(bits.shape[1]):
            largest, highest = max(largest, np.uint32(bits[row, column] & ~_SIGN)), max(highest, bits[row, column])
    return int(largest), bool(highest > _SIGN)
