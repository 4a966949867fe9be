"""MetricIndex: arrays only, no images, no SQLite. FAISS is imported only when a shortlist is used."""

from cbir_faiss.index.metric_index import DEFAULT_RECALL, EXACT_BELOW, UNCOVERED_ROWS, MetricIndex
from cbir_faiss.index.shortlist import Settings, Shortlist

__all__ = ["DEFAULT_RECALL", "EXACT_BELOW", "UNCOVERED_ROWS", "MetricIndex", "Settings", "Shortlist"]
