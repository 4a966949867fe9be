"""What a search asks for. Every front end builds a `Query`, and it checks itself."""

import dataclasses
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from cbir_faiss.collection.search.examples import Examples, as_list
from cbir_faiss.errors import InvalidInputError
from cbir_faiss.images import Crop
from cbir_faiss.images.geometry import checked_crop
from cbir_faiss.images.given import detached, each_of
from cbir_faiss.methods import Method, wishes
from cbir_faiss.methods.describing import listed
from cbir_faiss.methods.wishes import Colors
from cbir_faiss.ranking.plan import Plan
from cbir_faiss.store.filters import Filter

type MethodChoice = str | Method | Sequence[str | Method] | Mapping[str, float]


def method_weights(method: MethodChoice) -> dict[str, float]:
    if not isinstance(method, Mapping):
        method = {one.name if isinstance(one, Method) else one: 1.0 for one in listed(method)}
    if not all(0 <= weight < math.inf for weight in method.values()) or not any(method.values()):
        raise InvalidInputError(f"Cannot search by {dict(method)}. Give weights of 0 or more, at least one above 0.")
    return {name: weight for name, weight in method.items() if weight}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Query(Plan, Filter):
    """Examples, words or colours, with the limits of `Plan` and the filters of `Filter`."""

    examples: Examples = ()
    """Each a path, bytes, a file object, a PIL image, an RGB array or a `Photo`. Its own file is no result."""
    unlike: Examples = ()
    text: str | None = None
    """What the photos should show. Beside examples, it counts as much as they do."""
    unlike_text: str | Sequence[str] = ()
    descriptors: Mapping[str, ArrayLike] | None = None
    """By method: one descriptor or several, which stand in for the examples under that method."""
    crop: Crop | None = None
    """A region of the first example."""
    colors: Colors | None = None
    """In place of examples: `["#d2691e:60", "teal"]` or `{"teal": 40}`."""
    method: MethodChoice | None = None
    """A name, several names, or weights by name."""

    def __post_init__(self) -> None:
        Plan.__post_init__(self)
        Filter.__post_init__(self)
        likes = as_list(self.examples)
        for text in (words := [*self.unlike_texts, *[self.text] * (self.text is not None)]):
            if not (isinstance(text, str) and text.strip()):
                raise InvalidInputError(f"The text {text!r} holds no words. Say what the photos show.")
        if not isinstance(self.descriptors, Mapping | None):
            raise InvalidInputError("Descriptors go by method. Give descriptors={name: vector}.")
        if self.colors is not None:
            has_more = (
                likes
                or words
                or self.descriptors
                or as_list(self.unlike)
                or self.method
                or self.threshold
                or self.expand
            )
            if has_more or self.crop is not None:
                raise InvalidInputError("A search by colours takes only a count and filters. Leave the rest out.")
            wishes.parse(self.colors)
        elif not likes and self.text is None and not self.descriptors:
            raise InvalidInputError("There is nothing to search for. Give at least one example, or words.")
        if self.text is not None and self.threshold is not None:
            raise InvalidInputError(
                "All photos lie about equally far from words, so a threshold does not apply. Give a count."
            )
        if self.method is not None:
            method_weights(self.method)
        if checked_crop(self.crop) and not likes:
            raise InvalidInputError("A crop applies to the first example. Give one, or leave the crop out.")

    @property
    def unlike_texts(self) -> list[str]:
        return list(self.unlike_text) if isinstance(self.unlike_text, list | tuple) else [cast(str, self.unlike_text)]


def query_of(query: Examples | Query, **options: Any) -> Query:
    """Options that are None leave a `Query`'s own fields as they are."""
    given = {name: value for name, value in options.items() if value is not None or name not in ("method", "k")}
    return dataclasses.replace(query, **given) if isinstance(query, Query) else Query(examples=query, **given)


def queries_of(queries: Any, descriptors: Mapping[str, ArrayLike] | None, **options: Any) -> Iterator[Query]:
    """One for each example or `Query`, each with its own row of any `descriptors`."""
    examples: Iterable[Any] = map(detached, each_of(queries))
    if not descriptors:
        return (query_of(example, **options) for example in examples)
    matrices = {name: np.atleast_2d(rows) for name, rows in descriptors.items()}
    examples = list(examples) or [()] * len(next(iter(matrices.values())))
    if any(len(rows) != len(examples) for rows in matrices.values()):
        raise InvalidInputError("The queries and their descriptors differ in number. Give one row for each.")
    return (
        query_of(example, descriptors={name: rows[number] for name, rows in matrices.items()}, **options)
        for number, example in enumerate(examples)
    )
