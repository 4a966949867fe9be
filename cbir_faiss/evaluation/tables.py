"""An evaluation's figures as rows, the header first."""

from collections.abc import Mapping
from typing import Any

from cbir_faiss.evaluation.measures import BY_K, THRESHOLDS

type Cells = list[list[Any]]
type Figures = Mapping[str, dict[str, Any]]
"""By method."""


SYMBOLS = dict(zip(BY_K, ("P", "R", "Pav", "Rav"), strict=True))


def summary_rows(evaluation: Figures, measures: list[tuple[str, str]]) -> Cells:
    feedback = [f"P@20 {when} feedback" for when in next(iter(evaluation.values())).get("feedback", ())]
    return [["Method", "mAP", *(f"{SYMBOLS[key]}@{k}" for key, k in measures), *feedback]] + [
        [name, result["map"], *(result[key][k] for key, k in measures), *result.get("feedback", {}).values()]
        for name, result in evaluation.items()
    ]


def threshold_rows(evaluation: Figures) -> Cells:
    figures = {name: result["threshold"] for name, result in evaluation.items() if "threshold" in result}
    for combined in (result["combined"] for result in evaluation.values() if "combined" in result):
        figures |= {f" {key.upper()} ".join(combined["methods"]): combined[key] for key in ("and", "or")}
    return [["Method", *(f"{symbol} at {threshold}" for threshold in THRESHOLDS for symbol in "PR")]] + [
        [name, *(value for pair in by_threshold.values() for value in pair.values())]
        for name, by_threshold in figures.items()
    ]


def class_rows(evaluation: Figures) -> Cells:
    return [["Method", "Class", "Queries", "mAP", "P@10", "P@20", "R@100"]] + [
        [name, label, one["queries"], one["map"], one["precision"]["10"], one["precision"]["20"], one["recall"]["100"]]
        for name, result in evaluation.items()
        for label, one in result["classes"].items()
    ]


def curves(evaluation: Figures) -> dict[str, list[tuple[float, float]]]:
    return {name: list(zip(*result["curve"].values(), strict=True)) for name, result in evaluation.items()}


def curve_rows(evaluation: Figures) -> Cells:
    return [["Method", "Recall", "Precision"]] + [
        [name, *point] for name, curve in curves(evaluation).items() for point in curve
    ]
