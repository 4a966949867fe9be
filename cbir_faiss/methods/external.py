"""A place in an index for the user's own embeddings."""

from typing import Any

import numpy as np

from cbir_faiss.arguments import positive
from cbir_faiss.errors import InvalidInputError
from cbir_faiss.methods.base import Method
from cbir_faiss.methods.context import ImageContext
from cbir_faiss.methods.registry import is_usable_name, method_names
from cbir_faiss.metrics import Metric, get_metric

REVISION = "external"


class External(Method):
    """Descriptors that you compute, and give to `put` and `search`. They fuse with those of any other method."""

    summary = "Descriptors of your own."

    def __init__(self, name: str, dim: int, metric: str | Metric = "cosine") -> None:
        if not is_usable_name(name) or name in method_names():
            raise InvalidInputError(
                f"{name!r} cannot name a method. Give a new name in lower-case letters, digits, - and _."
            )
        known = get_metric(metric.name if isinstance(metric, Metric) else metric)
        known.check_dim(positive("dim", dim))
        vars(self).update(name=name, metric=known, _dim=int(dim))

    @property
    def dim(self) -> int:
        return vars(self)["_dim"]

    @property
    def revision(self) -> str:
        return REVISION

    def describe(self, context: ImageContext) -> np.ndarray:
        raise InvalidInputError(
            f"'{self.name}' holds descriptors of your own. Give them as descriptors={{'{self.name}': …}}."
        )

    def _fields(self) -> tuple[Any, ...]:
        return self.name, self.dim, self.metric.name

    def __eq__(self, other: object) -> bool:
        return isinstance(other, External) and self._fields() == other._fields()

    def __hash__(self) -> int:
        return hash(self._fields())

    def __repr__(self) -> str:
        return f"External{self._fields()!r}"
