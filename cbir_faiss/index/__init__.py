"""MetricIndex: arrays only, no images, no SQLite. FAISS is imported only when a shortlist is used."""

from cbir_faiss.index.metric_index import MetricIndex
from cbir_faiss.index.rows import Rows, Selection
from cbir_faiss.index.shortlist import Settings, Shortlist
from cbir_faiss.index.view import MetricView

__all__ = ["MetricIndex", "MetricView", "Rows", "Selection", "Settings", "Shortlist"]
