"""An evaluation's figures, averaged over its queries."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cbir_faiss.errors import InvalidInputError
from cbir_faiss.evaluation.measures import BY_K, KS, RECALL_LEVELS, THRESHOLDS
from cbir_faiss.evaluation.report import write_report
from cbir_faiss.evaluation.tables import SYMBOLS
from cbir_faiss.sources.locations import PathLike
from cbir_faiss.text import write_csv

_NAMES = ("method", "query", "class")
PER_QUERY_COLUMNS = (
    "AP",
    *(f"{SYMBOLS[key]}@{k}" for key in BY_K for k in KS),
    *(f"P at recall {level:.2f}" for level in RECALL_LEVELS),
)


class QueryResult(NamedTuple):
    method: str
    query: str
    group: str
    values: np.ndarray
    """In the order of `PER_QUERY_COLUMNS`."""


class Evaluation(dict[str, dict[str, Any]]):
    """Figures by method, as `cbir evaluate --json` prints them."""

    def __init__(
        self,
        results: dict[str, dict[str, Any]],
        folder: str,
        images: int,
        expanded: bool,
        per_query: Sequence[QueryResult],
    ) -> None:
        super().__init__(results)
        self.folder, self.images, self.expanded, self._per_query = folder, images, expanded, per_query

    def per_query(self) -> Iterator[dict[str, Any]]:
        """A record for each method and query: its AP, its figures at k, and its precision–recall curve."""
        for method, query, group, values in self._per_query:
            figures = dict(zip(PER_QUERY_COLUMNS, values.astype(float).round(6).tolist(), strict=True))
            yield {"method": method, "query": query, "class": group} | figures

    def write_per_query(self, path: PathLike) -> None:
        """Write `per_query` as CSV."""
        check_per_query_file(target := Path(path).expanduser())
        with target.open("wb") as file:
            header = [*_NAMES, *PER_QUERY_COLUMNS]
            write_csv(file, itertools.chain([header], (record.values() for record in self.per_query())))

    def write_report(self, directory: PathLike) -> Path:
        """Write a self-contained HTML page and CSV tables. Returns the page's path."""
        return write_report(self, Path(directory).expanduser(), self.folder, self.images, self.expanded)


def check_per_query_file(path: Path) -> None:
    """An earlier table may be replaced; any other file may not."""
    try:
        with path.open("a+b") as file:
            file.seek(0)
            start = file.read(64).decode("utf-8-sig", "replace")
    except OSError as error:
        raise InvalidInputError(f"Cannot write to {path}: {error.strerror}. Choose another file.") from error
    if start and not start.startswith(",".join(_NAMES)):
        raise InvalidInputError(f"{path} holds something else, and would be overwritten. Choose another file.")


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
