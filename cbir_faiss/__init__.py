"""Image search by example: colour and spatial descriptors, a FAISS shortlist, exact re-ranking."""

import importlib
from typing import TYPE_CHECKING, Any

from cbir_faiss.errors import (
    CbirError,
    IndexBusyError,
    IndexNotFoundError,
    InvalidInputError,
    MissingExtraError,
    PluginError,
    StorageError,
    UnknownMethodError,
    UnreadableImageError,
)

__version__ = "0.2.0"

# Loaded on first use, so that `cbir --help` starts without FAISS and numba.
_LAZY = {
    "images": ("load_image",),
    "metrics": ("Metric", "get_metric"),
    "methods": (
        "External",
        "ImageContext",
        "Method",
        "describe",
        "describe_all",
        "describe_many",
        "get_method",
        "list_methods",
    ),
    "index": ("MetricIndex",),
    "evaluation": ("Evaluation", "evaluate"),
    "collection": (
        "Answer",
        "Group",
        "Hit",
        "Hits",
        "ImageIndex",
        "Match",
        "Photo",
        "Query",
        "SyncReport",
        "list_indexes",
    ),
}

if TYPE_CHECKING:
    from cbir_faiss.collection import (
        Answer,
        Group,
        Hit,
        Hits,
        ImageIndex,
        Match,
        Photo,
        Query,
        SyncReport,
        list_indexes,
    )
    from cbir_faiss.evaluation import Evaluation, evaluate
    from cbir_faiss.images import load_image
    from cbir_faiss.index import MetricIndex
    from cbir_faiss.methods import (
        External,
        ImageContext,
        Method,
        describe,
        describe_all,
        describe_many,
        get_method,
        list_methods,
    )
    from cbir_faiss.metrics import Metric, get_metric

__all__ = [
    "Answer",
    "CbirError",
    "Evaluation",
    "External",
    "Group",
    "Hit",
    "Hits",
    "ImageContext",
    "ImageIndex",
    "IndexBusyError",
    "IndexNotFoundError",
    "InvalidInputError",
    "Match",
    "Method",
    "Metric",
    "MetricIndex",
    "MissingExtraError",
    "Photo",
    "PluginError",
    "Query",
    "StorageError",
    "SyncReport",
    "UnknownMethodError",
    "UnreadableImageError",
    "describe",
    "describe_all",
    "describe_many",
    "evaluate",
    "get_method",
    "get_metric",
    "list_indexes",
    "list_methods",
    "load_image",
]


def __getattr__(name: str) -> Any:
    for layer, names in _LAZY.items():
        if name in names:
            globals()[name] = getattr(importlib.import_module(f"{__name__}.{layer}"), name)
            return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
