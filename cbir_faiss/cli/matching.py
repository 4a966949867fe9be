"""`cbir match`."""

import sys
from typing import Annotated, Any

import typer

from cbir_faiss.cli import options
from cbir_faiss.cli.output import print_csv, print_json, print_table, say
from cbir_faiss.cli.progress import progress_display
from cbir_faiss.errors import CbirError
from cbir_faiss.text import counted


@options.with_filters
def match(
    queries: Annotated[
        list[str],
        typer.Argument(metavar="IMAGE_OR_FOLDER", help="Pictures, or folders of them. `-` reads one from stdin."),
    ],
    jobs: options.Jobs = None,
    index: options.Index = "default",
    json: options.Json = False,
    csv: options.Csv = False,
    **filters: Any,
) -> None:
    """Find the original of a crop, a screenshot, a meme or a photographed print, or say that it is not here."""
    from cbir_faiss.collection import results

    with options.open_index(index) as photos, progress_display() as progress:
        asked = [sys.stdin.buffer.read() if query == "-" else query for query in queries]
        answers = photos.match_many(asked, jobs=jobs, progress=progress, **filters)
    answers = [one._replace(query=one.query or "-") for one in answers]
    if not answers:
        raise CbirError(f"There is no picture in {', '.join(queries)}.")
    # A damaged file in a folder is reported in its row, but a query that was named must be answered.
    named = [one for one in answers if one.error and one.query in queries]
    if len(named) < len(answers):
        if json:
            print_json(results.answer_records(answers))
        elif csv:
            print_csv(results.answer_rows(answers))
        else:
            header, *rows = results.answer_rows(answers)
            print_table([str(name).capitalize() for name in header], rows)
            unread = sum(bool(one.error) for one in answers)
            say(
                f"The collection has {sum(one.is_held for one in answers):,} of {counted(len(answers), 'picture')}"
                + (f"; {unread:,} could not be read." if unread else ".")
            )
    for one in named:
        raise CbirError(f"Cannot read {one.query}: {one.error}.")
