"""An evaluation's figures, averaged over its queries."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cbir_faiss.evaluation.measures import BY_K, KS, RECALL_LEVELS, THRESHOLDS
from cbir_faiss.evaluation.report import write_report
from cbir_faiss.sources.locations import PathLike


class Evaluation(dict[str, dict[str, Any]]):
    """Figures by method, as `cbir evaluate --json` prints them."""

    def __init__(self, results: dict[str, dict[str, Any]], folder: str, images: int, expanded: bool) -> None:
        super().__init__(results)
        self.folder, self.images, self.expanded = folder, images, expanded

    def write_report(self, directory: PathLike) -> Path:
        """Write a self-contained HTML page and CSV tables. Returns the page's path."""
        return write_report(self, Path(directory).expanduser(), self.folder, self.images, self.expanded)


def summarised(sums_by_group: Mapping[str, dict[str, Any]], combined: Sequence[str]) -> dict[str, Any]:
    groups = list(sums_by_group.values())
    queries = sum(group["queries"] for group in groups)
    means: dict[str, Any] = {key: sum(group[key] for group in groups) / queries for key in groups[0]}
    result = {"queries": queries, **_ranking_figures(means)}
    result["curve"] = {"recall": RECALL_LEVELS.round(2).tolist(), "precision": means["curve"].tolist()}
    result["classes"] = {
        name: {
            "queries": sums["queries"],
            **_ranking_figures({key: value / sums["queries"] for key, value in sums.items()}),
        }
        for name, sums in sorted(sums_by_group.items())
        if name
    }
    if "threshold" in means:
        result["threshold"] = _threshold_figures(means["threshold"])
    if "and" in means:
        result["combined"] = {"methods": list(combined)} | {
            key: _threshold_figures(means[key]) for key in ("and", "or")
        }
    if "feedback" in means:
        result["feedback"] = dict(zip(("before", "after"), means["feedback"].tolist(), strict=True))
    return result


def _ranking_figures(means: dict[str, Any]) -> dict[str, Any]:
    return {"map": float(means["map"])} | {
        key: dict(zip(map(str, KS), means[key].tolist(), strict=True)) for key in BY_K
    }


def _threshold_figures(figures: np.ndarray) -> dict[str, dict[str, float]]:
    return {
        str(threshold): {"precision": precision, "recall": recall}
        for threshold, (precision, recall) in zip(THRESHOLDS, figures.tolist(), strict=True)
    }
