"""`cbir evaluate`."""

from pathlib import Path
from typing import Annotated

import typer

from cbir_faiss.cli import options
from cbir_faiss.cli.output import print_json, print_table, say
from cbir_faiss.cli.progress import progress_display


def evaluate(
    folder: Annotated[str, typer.Argument(help="Photos as `<class>/<file>`, or a flat folder with a CSV.")],
    method: Annotated[
        list[str] | None,
        options.method_option("A method. Repeatable; with weights, their fusion is scored too.", "NAME[:WEIGHT]"),
    ] = None,
    param: options.Parameters = None,
    labels: Annotated[
        str | None, typer.Option("--labels", "--pairs", metavar="CSV", help="Rows of file,label or of query,relevant.")
    ] = None,
    expand: options.Expand = False,
    feedback: Annotated[
        bool, typer.Option("--feedback", help="Also score one round of feedback on the top 10.")
    ] = False,
    thresholds: Annotated[bool, typer.Option("--thresholds", help="Also print the threshold table.")] = False,
    report: Annotated[Path | None, typer.Option(metavar="DIR", help="Write an HTML report and CSV tables.")] = None,
    jobs: options.Jobs = None,
    json: options.Json = False,
) -> None:
    """Measure retrieval quality on labelled photos. No index is needed. Repeat a `--param` to compare its values."""
    from cbir_faiss import evaluation
    from cbir_faiss.evaluation.report import check_directory
    from cbir_faiss.evaluation.tables import summary_rows, threshold_rows
    from cbir_faiss.methods.registry import look_alike_methods

    weights = options.weighted_methods(method)
    methods = options.configured_methods(weights or [one.name for one in look_alike_methods()], param)
    if report:
        check_directory(report.expanduser())
    with progress_display() as progress:
        result = evaluation.evaluate(
            folder,
            methods,
            labels=labels,
            fusion=weights if any(":" in choice for choice in method or ()) else None,
            expand=expand,
            feedback=feedback,
            jobs=jobs,
            progress=progress,
        )
    if report:
        say(f"Wrote {result.write_report(report)}")
    if json:
        print_json(result)
        return
    measures = [("precision", "1"), ("precision", "10"), ("precision", "20"), ("recall", "20"), ("recall", "100")]
    header, *rows = summary_rows(result, measures)
    print_table(header, rows)
    if thresholds:
        header, *rows = threshold_rows(result)
        print()
        print_table(header, rows)
