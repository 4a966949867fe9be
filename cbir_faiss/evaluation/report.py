"""An evaluation as one HTML page, and the same tables as CSV."""

from html import escape
from pathlib import Path
from typing import Any

from cbir_faiss.errors import InvalidInputError
from cbir_faiss.evaluation.measures import BY_K, KS
from cbir_faiss.evaluation.plots import Axis, line_plot, unit_axis
from cbir_faiss.evaluation.tables import Cells, Figures, class_rows, curve_rows, curves, summary_rows, threshold_rows
from cbir_faiss.text import printable, write_csv

_PAGE = "report.html"
_TABLES = ("summary", "classes", "curves", "thresholds")
_MARK = '<meta name="generator" content="cbir-faiss">'
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #222; background: #fff }
body { max-width: 1360px; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; display: block; overflow-x: auto }
th, td { padding: .25rem .7rem; border-bottom: 1px solid #e3e3e3; text-align: right; white-space: nowrap }
th:first-child, td:first-child { text-align: left }
svg { max-width: 100%; height: auto; margin-top: 1.5rem }
"""


def check_directory(directory: Path) -> None:
    """An earlier report may be replaced; other files of the same names may not."""
    page = directory / _PAGE
    try:
        directory.mkdir(parents=True, exist_ok=True)
        earlier = page.exists() and _MARK.encode() in page.read_bytes()
    except OSError as error:
        raise InvalidInputError(f"Cannot write to {directory}: {error.strerror}. Choose another folder.") from error
    for path in [page, *(directory / f"{name}.csv" for name in _TABLES)]:
        if path.exists() and not earlier:
            raise InvalidInputError(f"{path} is not part of a report, and would be overwritten. Choose another folder.")


def write_report(evaluation: Figures, directory: Path, folder: str, images: int, expanded: bool) -> Path:
    check_directory(directory)
    (directory / _PAGE).write_text(_page(evaluation, folder, images, expanded), encoding="utf-8")
    every = [(key, str(k)) for key in BY_K for k in KS]
    tables = (
        summary_rows(evaluation, every),
        class_rows(evaluation),
        curve_rows(evaluation),
        threshold_rows(evaluation),
    )
    for name, rows in zip(_TABLES, tables, strict=True):
        with (directory / f"{name}.csv").open("wb") as file:
            write_csv(file, rows)
    return directory / _PAGE


def _html_table(rows: Cells) -> str:
    def cells(tag: str, row: list[Any]) -> str:
        texts = (f"{cell:.3f}" if isinstance(cell, float) else escape(printable(str(cell))) for cell in row)
        return "<tr>" + "".join(f"<{tag}>{text}</{tag}>" for text in texts) + "</tr>"

    return f"<table>{cells('th', rows[0])}{''.join(cells('td', row) for row in rows[1:])}</table>"


def _page(evaluation: Figures, folder: str, images: int, expanded: bool) -> str:
    first, title = next(iter(evaluation.values())), escape(printable(Path(folder).absolute().name))
    by_k = {name: list(enumerate(result["precision"].values())) for name, result in evaluation.items()}
    by_class = [
        [label, *(result["classes"][label]["map"] for result in evaluation.values())] for label in first["classes"]
    ]
    sections = [
        f"<h1>Retrieval quality on {title}</h1>",
        f"<p>{first['queries']:,} queries among {images:,} images, each ranked exactly against all others"
        + (", then re-ranked by the results' neighbours.</p>" if expanded else ".</p>"),
        _html_table(summary_rows(evaluation, [(key, k) for key in BY_K for k in ("10", "20", "100")])),
        "<p>Pav@k and Rav@k are Islam and Hamid's means of P@1 … P@k and of R@1 … R@k.</p>",
        line_plot("Precision and recall", unit_axis("Recall"), unit_axis("Interpolated precision"), curves(evaluation)),
        line_plot("Precision at k", Axis("k", dict(enumerate(map(str, KS)))), unit_axis("Precision"), by_k),
        "<h2>mAP by class</h2>" + _html_table([["Class", *evaluation], *by_class]) if by_class else "",
        "<h2>Threshold retrieval</h2><p>Mean precision and recall of all images nearer than that share of the "
        "largest distance (Kekre and Patil).</p>",
        _html_table(threshold_rows(evaluation)),
    ]
    return (
        f'<!doctype html><html lang="en"><meta charset="utf-8">{_MARK}'
        f'<meta name="viewport" content="width=device-width"><title>{title}</title><style>{_STYLE}</style>'
        + "\n".join(sections)
    )
