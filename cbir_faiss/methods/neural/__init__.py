"""dinov2: the class token of a vision transformer (Oquab et al., 2023). It needs the `neural` extra."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from PIL import Image

from cbir_faiss.methods.base import Method
from cbir_faiss.methods.context import ImageContext
from cbir_faiss.methods.neural import helper, models
from cbir_faiss.metrics import Cosine

_DEFAULT_MODEL, _DEFAULT_DIM = "facebook/dinov2-small", 384
_SIDE = 224


@dataclasses.dataclass(frozen=True)
class Dinov2(Method):
    model: str = _DEFAULT_MODEL
    """A Hugging Face name, or a local folder."""

    name = "dinov2"
    summary = "What the picture shows, whatever its colours. A neural network; needs the 'neural' extra."
    metric = Cosine()

    def __post_init__(self) -> None:
        object.__setattr__(self, "model", models.canonical(str(self.model)))

    @property
    def dim(self) -> int:
        # Listing the methods must not download anything.
        return _DEFAULT_DIM if self.model == _DEFAULT_MODEL else models.fetch(self.model).dim

    @property
    def revision(self) -> str:
        return f"{self.version}+{models.fetch(self.model).digest}"

    def describe(self, context: ImageContext) -> np.ndarray:
        return self.describe_batch([context])[0]

    def describe_batch(self, contexts: Sequence[ImageContext]) -> np.ndarray:
        squares = [context.image.resize((_SIDE, _SIDE), Image.Resampling.BICUBIC) for context in contexts]
        return helper.class_tokens(models.fetch(self.model).folder, np.array(squares))
