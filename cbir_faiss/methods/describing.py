"""Descriptors of any kind of query."""

from collections.abc import Iterable

import numpy as np

from cbir_faiss.errors import InvalidInputError
from cbir_faiss.images import Crop, ImageSource, read_picture
from cbir_faiss.methods.base import Method
from cbir_faiss.methods.context import ImageContext
from cbir_faiss.methods.registry import DEFAULT_METHOD, default_methods, get_method

type Methods = str | Method | Iterable[str | Method]


def listed(methods: Methods) -> list[str | Method]:
    if not isinstance(methods, Method | Iterable):
        raise InvalidInputError(f"{methods!r} is not a method. Give a name, and a count as `k=`.")
    return [methods] if isinstance(methods, str | Method) else list(methods)


def resolve_methods(methods: Methods | None) -> list[Method]:
    """Method objects for one name or several. None means the default methods."""
    return default_methods() if methods is None else [get_method(method) for method in listed(methods)]


def by_name(methods: Iterable[Method]) -> dict[str, Method]:
    named: dict[str, Method] = {}
    for method in methods:
        if named.setdefault(method.name, method) != method:
            raise InvalidInputError(
                f"'{method.name}' is given with two sets of parameters. Use one at a time; only evaluation takes both."
            )
    return named


def describe(image: ImageSource, method: str | Method = DEFAULT_METHOD, *, crop: Crop | None = None) -> np.ndarray:
    """One method's descriptor of a path, bytes, a file object, a PIL image or an RGB array."""
    (descriptor,) = describe_all(image, [method], crop=crop).values()
    return descriptor


def describe_many(
    images: Iterable[ImageSource], method: str | Method = DEFAULT_METHOD, *, jobs: int | None = None
) -> np.ndarray:
    """One method's descriptors as a matrix, computed on all cores."""
    return get_method(method).transform(images, jobs=jobs)


def describe_all(
    image: ImageSource, methods: Methods | None = None, *, crop: Crop | None = None
) -> dict[str, np.ndarray]:
    """Descriptors by method name, from one decode and with shared work done once."""
    chosen = by_name(resolve_methods(methods))
    contexts = [ImageContext(read_picture(image, crop=crop).image)]
    return {name: method.describe_batch(contexts)[0] for name, method in chosen.items()}
