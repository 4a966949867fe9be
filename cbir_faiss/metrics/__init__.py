"""Distances and their embeddings, one module per metric."""

from cbir_faiss.errors import InvalidInputError
from cbir_faiss.metrics.base import Metric
from cbir_faiss.metrics.chi_square import ChiSquare
from cbir_faiss.metrics.cosine import Cosine
from cbir_faiss.metrics.euclidean import Euclidean
from cbir_faiss.metrics.intersection import Intersection
from cbir_faiss.metrics.signature import Signature
from cbir_faiss.metrics.spatial import Spatial

__all__ = [
    "METRICS",
    "ChiSquare",
    "Cosine",
    "Euclidean",
    "Intersection",
    "Metric",
    "Signature",
    "Spatial",
    "get_metric",
]

METRICS: dict[str, Metric] = {
    metric.name: metric for metric in (ChiSquare(), Cosine(), Euclidean(), Intersection(), Signature(), Spatial())
}


def get_metric(name: str) -> Metric:
    if name not in METRICS:
        raise InvalidInputError(f"Unknown metric '{name}'. Choose one of: {', '.join(METRICS)}.")
    return METRICS[name]
