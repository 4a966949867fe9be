"""Methods by name and by role. Nothing above this layer names a particular method."""

import dataclasses
import functools
import pkgutil
from typing import Any

from cbir_faiss.errors import InvalidInputError, UnknownMethodError
from cbir_faiss.methods.base import Method

DEFAULT_METHOD = "color-texture"
THRESHOLD_PAIR = ("row-col-mean", "row-col-variance")
"""The methods that Kekre and Patil combine with AND and OR."""

_BUILT_IN = {
    "color-texture": "color_texture:ColorTexture",
    "histogram": "histogram:Histogram",
    "annular": "annular:Annular",
    "sch": "spread:Sch",
    "geostat": "spread:Geostat",
    "correlogram": "correlogram:Correlogram",
    "msf": "markov:Msf",
    "remsf": "markov:Remsf",
    "row-col-mean": "row_col:RowColMean",
    "row-col-variance": "row_col:RowColVariance",
    "ccv": "ccv:Ccv",
}


@functools.cache
def method_class(name: str) -> type[Method]:
    if name not in _BUILT_IN:
        raise UnknownMethodError(f"Unknown method '{name}'. Choose one of: {', '.join(_BUILT_IN)}.")
    return pkgutil.resolve_name(f"{__package__}.{_BUILT_IN[name]}")


def get_method(name: str | Method, /, **parameters: Any) -> Method:
    """The method of that name, with any of its parameters as keywords."""
    if not parameters:
        return name if isinstance(name, Method) else _with_defaults(name)
    method = get_method(name)
    if unknown := parameters.keys() - method.parameters.keys():
        known = ", ".join(method.parameters) or "none"
        raise InvalidInputError(f"{method.name} has no parameter '{min(unknown)}'. Its parameters: {known}.")
    # JSON has no tuples, and parameters must be hashable.
    frozen = {key: tuple(value) if isinstance(value, list) else value for key, value in parameters.items()}
    return dataclasses.replace(method, **frozen)


@functools.cache
def _with_defaults(name: str) -> Method:
    return method_class(name)()


def method_names() -> list[str]:
    return list(_BUILT_IN)


def list_methods() -> list[Method]:
    """Every installed method, with its default parameters."""
    return [get_method(name) for name in _BUILT_IN]


def default_methods() -> list[Method]:
    """The methods of a new index."""
    return [method for method in map(get_method, _BUILT_IN) if method.built_by_default]
