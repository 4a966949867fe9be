"""`cbir index`."""

import contextlib
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cbir_faiss.cli import options
from cbir_faiss.cli.output import print_json, say
from cbir_faiss.cli.progress import progress_display
from cbir_faiss.text import counted

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from cbir_faiss import SyncReport

_NAMED = 10


def index(
    folders: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="FOLDER",
            help="Folders of photos, or URLs such as `s3://bucket/prefix`. With none, the known ones are refreshed.",
        ),
    ] = None,
    method: Annotated[
        list[str] | None, options.method_option("A method to build, or to add to those the index has. Repeatable.")
    ] = None,
    param: options.Parameters = None,
    redo: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="Discard a method's descriptors and compute them afresh. Repeatable.",
            autocompletion=options.complete_method,
        ),
    ] = None,
    drop_method: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="Remove a method and its descriptors. Repeatable.",
            autocompletion=options.complete_method,
        ),
    ] = None,
    jobs: options.Jobs = None,
    scheduler: Annotated[
        str | None,
        typer.Option(
            metavar="ADDRESS", help="Read and describe on this Dask cluster. `local` starts one, with `--jobs` workers."
        ),
    ] = None,
    index: options.Index = "default",
    json: options.Json = False,
) -> None:
    """Create an index or bring it up to date. Only new and changed files are decoded."""
    from cbir_faiss.collection import results

    started = time.perf_counter()
    report = update(index, folders or [], method or [], param, jobs, scheduler, redo=redo or (), drop=drop_method or ())
    if json:
        print_json(results.report_record(report))
    else:
        print(f"{report.summary()} in {time.perf_counter() - started:.1f} s.")
    if report.stopped_early:
        raise typer.Exit(1)


def update(
    location: str,
    folders: list[str],
    names: list[str],
    settings: list[str] | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    **changes: Any,
) -> SyncReport:
    """Run with a progress bar, then say what needs the user's attention."""
    from cbir_faiss import ImageIndex
    from cbir_faiss.describing.head_start import help_with_compiling
    from cbir_faiss.methods.registry import default_methods

    help_with_compiling()
    changes["initial"] = options.configured_methods(names or [one.name for one in default_methods()], settings)
    changes["methods"] = options.configured_methods(names, settings)
    with _executor(scheduler, jobs) as (executor, workers), progress_display() as progress:
        try:
            report = ImageIndex.update(
                location, *folders, jobs=workers, executor=executor, progress=progress, **changes
            )
        except KeyboardInterrupt:
            say("Interrupted. The work so far is kept; run the same command to go on.")
            raise
    _explain(report)
    return report


@contextlib.contextmanager
def _executor(scheduler: str | None, jobs: int | None) -> Iterator[tuple[Executor, int]]:
    from cbir_faiss.arguments import worker_count
    from cbir_faiss.describing.cluster import dask_executor
    from cbir_faiss.describing.local_workers import LocalWorkers

    count = worker_count(jobs)
    if scheduler:
        with dask_executor(scheduler, count) as cluster:
            yield cluster
    else:
        with LocalWorkers(count) as workers:
            yield workers, count


def _explain(report: SyncReport) -> None:
    for warning in report.warnings:
        say(warning)
    failed = [failure for failure in report.failures if not failure.is_skipped]
    for failure in failed[:_NAMED]:
        say(f"Cannot read {failure.path}: {failure.reason}")
    if len(failed) > _NAMED:
        say(f"… and {len(failed) - _NAMED:,} more; `cbir failures` lists them.")
    skipped = [failure.reason for failure in report.failures if failure.is_skipped]
    for reason in sorted(set(skipped)):
        say(f"Skipped {counted(skipped.count(reason), 'file')}: {reason}")
    if report.passed_over:
        folders = counted(len(report.passed_over), "folder")
        say(f"Passed over {folders} of bins or previews, such as {report.passed_over[0]}. Name one to index it.")
    for failure in report.postponed[:_NAMED]:
        say(f"Postponed {failure.path} until the next run: {failure.reason}")
