"""dinov2 (Oquab et al., 2023) and siglip (Zhai et al., 2023): vision transformers. They need the `neural` extra."""

import dataclasses
from typing import ClassVar

import numpy as np

from cbir_faiss.methods.base import Method, WordMethod
from cbir_faiss.methods.context import ImageContext
from cbir_faiss.methods.neural import models, running
from cbir_faiss.methods.neural.words import word_encoder
from cbir_faiss.metrics import Cosine


@dataclasses.dataclass(frozen=True)
class _Network(Method):
    model: str = ""
    """A Hugging Face name, a local folder, or an `.onnx` file."""

    metric = Cosine()
    is_slow = True
    usual_dim: ClassVar[int]

    def __post_init__(self) -> None:
        object.__setattr__(self, "model", models.canonical(str(self.model)))

    @property
    def _files(self) -> models.Model:
        return models.fetch(self.model, with_words=isinstance(self, WordMethod))

    @property
    def _settings(self) -> tuple[int | None, int]:
        """The picture's side, and the tokens to merge."""
        return 224 if self._files.family in (*models.CLASS_TOKEN_FAMILIES, models.OWN_GRAPH) else None, 0

    @property
    def dim(self) -> int:
        # Listing the methods must not download anything.
        return (
            self.usual_dim
            if self.model == type(self).model
            else running.picture_encoder(self.model, *self._settings).dim
        )

    @property
    def revision(self) -> str:
        # An index of 0.1.0 may hold a SigLIP or CLIP model's first token, and not its pooled one.
        is_pooled = self._files.family.endswith("_vision_model")
        return f"{self.version}+{self._files.digest}{'-pooled' * is_pooled}"

    def describe(self, context: ImageContext) -> np.ndarray:
        return running.picture_encoder(self.model, *self._settings)(context.image)


@dataclasses.dataclass(frozen=True)
class Dinov2(_Network):
    model: str = "facebook/dinov2-small"

    name = "dinov2"
    finds = "Same subject"
    summary = "What the picture shows, whatever its colours. A neural network; needs the 'neural' extra."
    usual_dim = 384


@dataclasses.dataclass(frozen=True)
class Siglip(_Network, WordMethod):
    model: str = "google/siglip-base-patch16-224"
    side: int = 0
    """Pixels a side, or 0 for the model's own number. Fewer are quicker."""
    merge: int = 0
    """Pairs of tokens that each layer merges. More are quicker."""

    name = "siglip"
    finds = "Same description"
    summary = "What the picture shows, also for a search by words. A neural network; needs the 'neural' extra."
    usual_dim = 768

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_integers("side", 32 if self.side else 0, 1024)
        self.require_integers("merge", 0, 256)

    @property
    def _settings(self) -> tuple[int | None, int]:
        return self.side or None, self.merge

    def describe_words(self, text: str) -> np.ndarray:
        return word_encoder(self.model)(text)
