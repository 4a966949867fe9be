"""Pixels → descriptor."""

from cbir_faiss.methods.base import ColorMap, Method
from cbir_faiss.methods.context import ImageContext, shared
from cbir_faiss.methods.describing import describe, describe_all
from cbir_faiss.methods.registry import get_method, list_methods

__all__ = ["ColorMap", "ImageContext", "Method", "describe", "describe_all", "get_method", "list_methods", "shared"]
