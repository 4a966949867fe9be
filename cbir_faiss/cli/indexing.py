"""`cbir index`."""

import contextlib
import dataclasses
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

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
    started = time.perf_counter()
    report = update(index, folders or [], method or [], param, redo or [], jobs, scheduler)
    if json:
        listed = {key: [one._asdict() for one in getattr(report, key)] for key in ("failures", "postponed")}
        print_json(dataclasses.asdict(dataclasses.replace(report, failures=[], postponed=[])) | listed)
    else:
        print(f"{report.summary()} in {time.perf_counter() - started:.1f} s.")
    if report.stopped_early:
        raise typer.Exit(1)


def update(
    location: str,
    folders: list[str],
    names: list[str],
    settings: list[str] | None = None,
    redo: list[str] | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> "SyncReport":
    """Run with a progress bar, then say what needs the user's attention."""
    from cbir_faiss import ImageIndex, IndexNotFoundError
    from cbir_faiss.collection.roots import require_folder
    from cbir_faiss.methods.registry import default_methods

    try:
        photos = ImageIndex.open(location)
    except IndexNotFoundError:
        if not folders:
            raise
        for folder in folders:  # a typo must not leave an empty index behind
            require_folder(folder)
        names = names or [method.name for method in default_methods()]
        photos = ImageIndex.create(location, options.configured_methods(names, settings))
    methods = options.configured_methods(names, settings)
    with photos, _executor(scheduler, jobs) as (executor, workers), progress_display() as progress:
        try:
            report = photos.add(
                *folders, methods=methods, redo=redo or (), jobs=workers, executor=executor, progress=progress
            )
        except KeyboardInterrupt:
            say("Interrupted. The work so far is kept; run the same command to go on.")
            raise
    _explain(report)
    return report


@contextlib.contextmanager
def _executor(scheduler: str | None, jobs: int | None) -> Iterator[tuple["Executor", int]]:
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


def _explain(report: "SyncReport") -> None:
    from cbir_faiss.store.catalog import FAILED_KINDS, SKIPPED_KINDS

    for warning in report.warnings:
        say(warning)
    failed = [failure for failure in report.failures if failure.kind in FAILED_KINDS]
    for failure in failed[:_NAMED]:
        say(f"Cannot read {failure.path}: {failure.reason}")
    if len(failed) > _NAMED:
        say(f"… and {len(failed) - _NAMED:,} more; `cbir failures` lists them.")
    skipped = [failure.reason for failure in report.failures if failure.kind in SKIPPED_KINDS]
    for reason in sorted(set(skipped)):
        say(f"Skipped {counted(skipped.count(reason), 'file')}: {reason}")
    for failure in report.postponed[:_NAMED]:
        say(f"Postponed {failure.path} until the next run: {failure.reason}")
