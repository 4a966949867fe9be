"""`cbir duplicates`."""

from typing import Any

from cbir_faiss.cli import options
from cbir_faiss.cli.output import print_csv, print_json, print_table, say
from cbir_faiss.cli.progress import progress_display
from cbir_faiss.text import counted


@options.with_filters
def duplicates(
    index: options.Index = "default", json: options.Json = False, csv: options.Csv = False, **filters: Any
) -> None:
    """List groups of copies and near-copies, the best copy first. Nothing is deleted."""
    from rich.filesize import decimal

    from cbir_faiss.collection.results import copy_records, copy_rows, kind_of_copy

    with options.open_index(index) as photos, progress_display() as progress:
        groups = photos.duplicates(progress=progress, **filters)
    if json:
        print_json(copy_records(groups))
        return
    if csv:
        print_csv(copy_rows(groups))
    elif groups:
        rows = (
            [number, kind_of_copy(photo, group), f"{photo.width}×{photo.height}", decimal(photo.size), photo.path]
            for number, group in enumerate(groups, 1)
            for photo in group
        )
        print_table(["Group", "Copy", "Pixels", "Size", "Path"], rows)
    spare = sum(photo.size for group in groups for photo in group[1:] if photo.is_online)
    say(f"{counted(len(groups), 'group')}; the lesser copies take {decimal(spare)}." if groups else "No copies found.")
