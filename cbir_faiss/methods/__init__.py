"""Pixels → descriptor."""

from cbir_faiss.methods.base import ColorMap, Method
from cbir_faiss.methods.context import ImageContext, shared
from cbir_faiss.methods.describing import describe, describe_all, describe_many
from cbir_faiss.methods.external import External
from cbir_faiss.methods.registry import get_method, list_methods

__all__ = [
    "ColorMap",
    "External",
    "ImageContext",
    "Method",
    "describe",
    "describe_all",
    "describe_many",
    "get_method",
    "list_methods",
    "shared",
]
