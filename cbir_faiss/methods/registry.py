"""Methods by name and by role. Nothing above this layer names a particular method."""

import copy
import functools
import logging
import pkgutil
import re
from typing import Any, cast

from cbir_faiss.errors import InvalidInputError, PluginError, UnknownMethodError
from cbir_faiss.methods.base import KeypointMethod, Method, PaletteMethod
from cbir_faiss.metrics import Metric

ENTRY_POINTS = "cbir_faiss.methods"

DEFAULT_METHOD = "color-texture"
PALETTE_METHOD = "palette"
"""The method whose descriptors a search by colours reads."""
KEYPOINT_METHOD = "keypoints"
"""The method whose features `match` reads."""
WORD_METHOD = "siglip"
"""The method whose descriptors a search by words reads."""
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
    "palette": "palette:Palette",
    "keypoints": "keypoints:Keypoints",
    "ccv": "ccv:Ccv",
    "vq": "vq:Vq",
    "mdmsf": "markov:Mdmsf",
    "dinov2": "neural:Dinov2",
    "siglip": "neural:Siglip",
}


@functools.cache
def _plug_ins() -> dict[str, str]:
    from importlib import metadata

    found = sorted(metadata.entry_points(group=ENTRY_POINTS), key=lambda point: point.name)
    return {point.name: point.value for point in found if point.name not in _BUILT_IN}


def method_names() -> list[str]:
    return [*_BUILT_IN, *_plug_ins()]


def is_usable_name(name: object) -> bool:
    """A method's name is part of its files' names."""
    return isinstance(name, str) and bool(re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,99}", name))


@functools.cache
def _with_defaults(name: str) -> Method:
    if name in _BUILT_IN:
        return pkgutil.resolve_name(f"{__package__}.{_BUILT_IN[name]}")()
    if name not in _plug_ins():
        raise UnknownMethodError(f"Unknown method '{name}'. Choose one of: {', '.join(method_names())}.")
    try:
        method = pkgutil.resolve_name(_plug_ins()[name])()
        if not (isinstance(method, Method) and isinstance(method.metric, Metric) and method.summary and method.dim > 0):
            raise TypeError("it is not a Method with a metric, a summary and a dim")
        if method.name != name or not is_usable_name(name):
            raise TypeError("its name must be the entry point's, in lower-case letters, digits, - and _")
    except (Exception, SystemExit) as error:
        raise PluginError(
            f"The plug-in method '{name}' ({_plug_ins()[name]}) is broken: {error!r}. Upgrade or uninstall its package."
        ) from error
    return method


def get_method(name: str | Method, /, **parameters: Any) -> Method:
    """The method of that name, with any of its parameters as keywords."""
    if not isinstance(name, str | Method):
        raise InvalidInputError(f"{name!r} is not a method. Give a name, such as '{DEFAULT_METHOD}'.")
    method = name if isinstance(name, Method) else copy.copy(_with_defaults(name))  # `set_params` changes a method
    return method.with_parameters(**parameters) if parameters else method


def list_methods() -> list[Method]:
    """Every installed method, with its default parameters. A broken plug-in is logged and left out."""
    methods = []
    for name in method_names():
        try:
            methods.append(get_method(name))
        except PluginError as error:
            logging.getLogger(__name__).warning("%s", error)
    return methods


def default_methods() -> list[Method]:
    """The methods of a new index."""
    return [method for method in map(get_method, _BUILT_IN) if method.built_by_default]


def look_alike_methods() -> list[Method]:
    """The default methods that rank photos by likeness."""
    return [method for method in default_methods() if method.name != KEYPOINT_METHOD]


def keypoint_method() -> KeypointMethod:
    return cast(KeypointMethod, get_method(KEYPOINT_METHOD))


def palette_method() -> PaletteMethod:
    return cast(PaletteMethod, get_method(PALETTE_METHOD))
