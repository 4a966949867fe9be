"""`cbir duplicates`."""

from typing import Annotated, Any

import typer

from cbir_faiss.cli import options
from cbir_faiss.cli.output import print_csv, print_json, print_table, say
from cbir_faiss.cli.progress import progress_display
from cbir_faiss.text import counted


@options.with_filters
def duplicates(
    prefer: Annotated[
        list[str] | None, typer.Option(metavar="FOLDER", help="Of equally good copies, keep the one here. Repeatable.")
    ] = None,
    similar: Annotated[
        bool, typer.Option("--similar", help="Also list separate shots that look alike. They are not spare.")
    ] = False,
    index: options.Index = "default",
    json: options.Json = False,
    csv: options.Csv = False,
    **filters: Any,
) -> None:
    """List groups of copies and near-copies, the likeliest original first. Nothing is deleted."""
    from rich.filesize import decimal

    from cbir_faiss.collection.results import copy_records, copy_rows

    with options.open_index(index) as photos, progress_display() as progress:
        groups = photos.duplicates(prefer=prefer or (), similar=similar, progress=progress, **filters)
    if json:
        print_json(copy_records(groups))
        return
    if csv:
        print_csv(copy_rows(groups))
    elif groups:
        rows = (
            [number, kind, f"{photo.width}×{photo.height}", decimal(photo.size), photo.path]
            for number, group in enumerate(groups, 1)
            for photo, kind in zip(group, group.kinds, strict=True)
        )
        print_table(["Group", "Copy", "Pixels", "Size", "Path"], rows)
        print()
        print_table(
            ["Group", "Why the first is best"], ([number, group.reason] for number, group in enumerate(groups, 1))
        )
    spare = sum(photo.size for group in groups for photo in group.spare)
    say(f"{counted(len(groups), 'group')}; the lesser copies take {decimal(spare)}." if groups else "No copies found.")
