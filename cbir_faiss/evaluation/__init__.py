"""Retrieval quality on labelled photos."""

from cbir_faiss.evaluation.results import Evaluation
from cbir_faiss.evaluation.run import evaluate

__all__ = ["Evaluation", "evaluate"]
