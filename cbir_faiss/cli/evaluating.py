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
        str | None,
        typer.Option(
            "--labels", "--pairs", metavar="CSV", help="Rows of file,label or of query,relevant, or TREC qrels."
        ),
    ] = None,
    queries: Annotated[str | None, typer.Option(metavar="FOLDER", help="Queries from outside the collection.")] = None,
    features: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FILE:METRIC", help="Your own descriptors: an `.npz` of `files` and `descriptors`. Repeatable."
        ),
    ] = None,
    metric: Annotated[
        list[str] | None, typer.Option(metavar="METHOD=METRIC", help="Another metric for a method. Repeatable.")
    ] = None,
    per_query: Annotated[Path | None, typer.Option(metavar="FILE", help="Write each query's figures as CSV.")] = None,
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
    from cbir_faiss.evaluation.results import check_per_query_file
    from cbir_faiss.evaluation.tables import summary_rows, threshold_rows
    from cbir_faiss.methods.registry import look_alike_methods

    weights, metrics, own = options.weighted_methods(method), dict(options.pairs(metric, "--metric")), {}
    for choice in features or ():
        file, _, name = choice.rpartition(":")
        if not file or Path(file).stem in own:
            raise typer.BadParameter(f"{choice!r} is not FILE:METRIC, with a name of its own.", param_hint="--features")
        own[Path(file).stem] = file, name
    defaults = [] if own or metrics else [one.name for one in look_alike_methods()]
    methods = options.configured_methods(
        [name for name in {**(weights or dict.fromkeys(defaults)), **metrics} if name not in own], param
    )
    if report:
        check_directory(report.expanduser())
    if per_query:
        check_per_query_file(per_query.expanduser())
    with progress_display() as progress:
        result = evaluation.evaluate(
            folder,
            methods,
            labels=labels,
            queries=queries,
            features=own,
            metrics=metrics,
            fusion=weights if any(":" in choice for choice in method or ()) else None,
            expand=expand,
            feedback=feedback,
            jobs=jobs,
            progress=progress,
        )
    if report:
        say(f"Wrote {result.write_report(report)}")
    if per_query:
        result.write_per_query(per_query)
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
