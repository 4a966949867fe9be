"""What every method provides."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from cbir_faiss.errors import InvalidInputError
from cbir_faiss.methods.context import ImageContext
from cbir_faiss.methods.wishes import Wishes
from cbir_faiss.metrics import Metric


class ColorMap(NamedTuple):
    """How a method sorts a picture into colours. It is all that an explanation needs."""

    pixels: np.ndarray
    """(H, W): each pixel's colour number."""
    entries: np.ndarray
    """The colour that each entry of the descriptor is about, or −1."""
    spreads: slice | None = None
    """The entries that hold each colour's spread."""
    spread_name: str | None = None


@dataclasses.dataclass(frozen=True)
class Method(ABC):
    """Turns working images into descriptors. A subclass's dataclass fields are its parameters."""

    name: ClassVar[str]
    summary: ClassVar[str]
    """One line for people who choose between methods."""
    metric: ClassVar[Metric]
    version: ClassVar[int] = 1
    """Indexes record this. Raise it with any change that gives an image another descriptor."""
    built_by_default: ClassVar[bool] = False
    is_slow: ClassVar[bool] = False
    """A long run then makes the other methods searchable first."""

    @property
    @abstractmethod
    def dim(self) -> int:
        """The descriptor's length."""

    @abstractmethod
    def describe(self, context: ImageContext) -> np.ndarray:
        """One image's descriptor."""

    def describe_batch(self, contexts: Sequence[ImageContext]) -> np.ndarray:
        """One `float32` row per image. Override it where a batch is cheaper than its images."""
        return np.array([self.describe(context) for context in contexts], np.float32)

    def color_map(self, context: ImageContext) -> ColorMap | None:
        """Override it to have matches explained."""
        return None

    @property
    def parameters(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @property
    def revision(self) -> str:
        """What, beside the parameters, decides the descriptors. A model adds its own revision."""
        return str(self.version)

    def require_integers(self, parameter: str, least: int, most: int, *, several: bool = False) -> None:
        """Raise `InvalidInputError` unless a parameter is a whole number in range, or a tuple of them."""
        value = getattr(self, parameter)
        numbers = value if several else (value,)
        if not (
            isinstance(numbers, tuple)
            and numbers
            and all(type(number) is int and least <= number <= most for number in numbers)
        ):
            wanted = "a list of whole numbers" if several else "a whole number"
            raise InvalidInputError(
                f"{self.name} cannot take {parameter}={value!r}. Give {wanted} from {least} to {most}."
            )


class PaletteMethod(Method):
    """A method that can be searched by colours in place of an example."""

    @abstractmethod
    def costs(self, wishes: Wishes, matrix: np.ndarray, allowed: np.ndarray, k: int) -> np.ndarray:
        """Each row's distance from the wishes, or −1 for one that is not `allowed` or cannot be among the best k."""

    @abstractmethod
    def main_colors(self, context: ImageContext, count: int) -> dict[str, float]:
        """Percentages by hex colour, largest first."""


class KeypointMethod(Method):
    """A method whose rows end in packed local features. It finds a picture's original, not its look-alikes."""

    @abstractmethod
    def probe(self, sketch: np.ndarray) -> np.ndarray:
        """A row without features, which is nearest to those of the sketched picture's whole copies."""


class WordMethod(Method):
    """A method that can be searched by words in place of an example."""

    @abstractmethod
    def describe_words(self, text: str) -> np.ndarray:
        """A descriptor that is nearest to those of the pictures that the text describes."""
