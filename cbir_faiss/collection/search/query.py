"""What a search asks for. Every front end builds a `Query`, and it checks itself."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import cast

from cbir_faiss.collection.search.examples import Examples, as_list
from cbir_faiss.errors import InvalidInputError
from cbir_faiss.images import Crop
from cbir_faiss.images.geometry import checked_crop
from cbir_faiss.methods import Method, wishes
from cbir_faiss.methods.describing import listed
from cbir_faiss.methods.wishes import Colors
from cbir_faiss.ranking.plan import Plan
from cbir_faiss.store.filters import Filter

MethodChoice = str | Method | Sequence[str | Method] | Mapping[str, float]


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
    crop: Crop | None = None
    """A region of the one example."""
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
        if self.colors is not None:
            has_more = likes or words or as_list(self.unlike) or self.method or self.threshold or self.expand
            if has_more or self.crop is not None:
                raise InvalidInputError("A search by colours takes only a count and filters. Leave the rest out.")
            wishes.parse(self.colors)
        elif not likes and self.text is None:
            raise InvalidInputError("There is nothing to search for. Give at least one example, or words.")
        if self.text is not None and self.threshold is not None:
            raise InvalidInputError(
                "All photos lie about equally far from words, so a threshold does not apply. Give a count."
            )
        if self.method is not None:
            method_weights(self.method)
        if checked_crop(self.crop) and len(likes) != 1:
            raise InvalidInputError("A crop applies to one example. Give one, or leave the crop out.")

    @property
    def unlike_texts(self) -> list[str]:
        return list(self.unlike_text) if isinstance(self.unlike_text, list | tuple) else [cast(str, self.unlike_text)]
