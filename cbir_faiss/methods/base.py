"""What every method provides."""

import copy
import dataclasses
import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from cbir_faiss.arguments import worker_count
from cbir_faiss.errors import InvalidInputError
from cbir_faiss.images.given import detached, each_of
from cbir_faiss.images.working import ImageSource, read_picture
from cbir_faiss.methods.context import ImageContext
from cbir_faiss.methods.wishes import Wishes
from cbir_faiss.metrics import Metric
from cbir_faiss.threads import chunk_size, in_order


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
    finds: ClassVar[str] = ""
    """What it finds, in a few words, for lists of methods."""
    aspects: ClassVar[Mapping[str, slice]] = {}
    """Named parts of the descriptor, by which matches are explained."""
    metric: ClassVar[Metric]
    version: ClassVar[int] = 1
    """Indexes record this. Raise it with any change that gives an image another descriptor."""
    built_by_default: ClassVar[bool] = False
    is_slow: ClassVar[bool] = False
    """A long run then makes the other methods searchable first."""

    def __new__(cls, *arguments: Any, **parameters: Any) -> Self:
        # A frozen dataclass refuses every attribute, and scikit-learn notes things of its own on a transformer.
        # Each subclass's decorator writes these two anew, so they cannot simply be inherited.
        cls.__setattr__, cls.__delattr__ = _set_unless_parameter, object.__delattr__  # type: ignore[method-assign, assignment]
        return super().__new__(cls)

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

    def with_parameters(self, **parameters: Any) -> Self:
        if unknown := parameters.keys() - self.parameters.keys():
            known = ", ".join(self.parameters) or "none"
            raise InvalidInputError(f"{self.name} has no parameter '{min(unknown)}'. Its parameters: {known}.")
        return dataclasses.replace(self, **{key: _plain(value) for key, value in parameters.items()})

    def transform(self, images: Iterable[ImageSource], *, jobs: int | None = None) -> np.ndarray:
        """One row for each picture, on all cores. With what follows, it makes a scikit-learn transformer."""

        def rows(batch: Sequence[ImageSource]) -> np.ndarray:
            # Pictures that are held together take fresh pages of memory, which costs a quick method more than it gains.
            contexts = (ImageContext(read_picture(image).image) for image in batch)
            return np.concatenate(
                [self.describe_batch(some) for some in itertools.batched(contexts, 8 if self.is_slow else 1)]
            )

        workers = worker_count(jobs)
        found = in_order(
            rows, itertools.batched(map(detached, each_of(images)), chunk_size(images, 16, workers)), workers
        )
        return np.concatenate([np.empty((0, self.dim), np.float32), *found])

    def fit(self, images: object, labels: object = None) -> Self:
        """There is nothing to learn."""
        return self

    def fit_transform(self, images: Iterable[ImageSource], labels: object = None) -> np.ndarray:
        return self.transform(images)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return self.parameters

    def set_params(self, **parameters: Any) -> Self:
        vars(self).update(vars(self.with_parameters(**parameters)))
        return self

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        return np.array([f"{self.name}{number}" for number in range(self.dim)], object)

    def __sklearn_clone__(self) -> Self:
        return copy.copy(self)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags, TransformerTags  # only scikit-learn itself asks for these

        return Tags(None, TargetTags(required=False), TransformerTags(preserves_dtype=[]), requires_fit=False)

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


def _set_unless_parameter(method: Method, name: str, value: object) -> None:
    if name in method.__dataclass_fields__:
        raise dataclasses.FrozenInstanceError(f"cannot assign to field {name!r}")
    object.__setattr__(method, name, value)


def _plain(value: Any) -> Any:
    """Parameters are stored as JSON, which has no NumPy numbers, and must be hashable, which lists are not."""
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    return tuple(map(_plain, value)) if isinstance(value, list | tuple | range) else value


class PaletteMethod(Method):
    """A method that can be searched by colours in place of an example."""

    @staticmethod
    @abstractmethod
    def sketches(matrix: np.ndarray) -> np.ndarray:
        """A short form of each row, by which `costs` rules most of them out."""

    @abstractmethod
    def costs(
        self, wishes: Wishes, matrix: np.ndarray, sketches: np.ndarray, allowed: np.ndarray, k: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The `allowed` rows that may be among the best k, ascending, and their distances from the wishes."""

    @abstractmethod
    def main_colors(self, context: ImageContext, count: int) -> dict[str, float]:
        """Percentages by hex colour, largest first."""

    @abstractmethod
    def shared_colors(self, first: np.ndarray, second: np.ndarray) -> list[tuple[str, float]]:
        """Hex colours that two descriptors have nearly alike, with the share that both hold, largest first."""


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
