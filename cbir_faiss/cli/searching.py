"""`cbir search`."""

import enum
import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cbir_faiss.cli import options
from cbir_faiss.cli.output import print_csv, print_json, print_table, say

if TYPE_CHECKING:
    from cbir_faiss import Hit


class Combine(enum.StrEnum):
    AND = "and"
    OR = "or"


@options.with_filters
def search(
    images: Annotated[
        list[str] | None, typer.Argument(metavar="IMAGE", help="One example or several. `-` reads one from stdin.")
    ] = None,
    text: Annotated[
        str | None, typer.Option(metavar="WORDS", help="What the photos should show. It needs the `siglip` method.")
    ] = None,
    method: Annotated[
        list[str] | None,
        options.method_option("A method. Repeat it to fuse several, each with an optional weight.", "NAME[:WEIGHT]"),
    ] = None,
    k: Annotated[
        int | None,
        typer.Option("-k", min=1, metavar="N", help="How many results. By default 10, or all within `--threshold`."),
    ] = None,
    exact: Annotated[bool, typer.Option("--exact", help="Compare every image, without a FAISS shortlist.")] = False,
    threshold: Annotated[
        float | None,
        typer.Option(min=0, max=1, metavar="T", help="Return all nearer than this share of the largest distance."),
    ] = None,
    combine: Annotated[
        Combine,
        typer.Option(
            case_sensitive=False, metavar="RULE", help="Pass `--threshold` under every method (`and`) or any (`or`)."
        ),
    ] = Combine.AND,
    unlike: Annotated[list[str] | None, typer.Option(metavar="IMAGE", help="A negative example. Repeatable.")] = None,
    unlike_text: Annotated[
        list[str] | None, typer.Option(metavar="WORDS", help="What the photos should not show. Repeatable.")
    ] = None,
    crop: Annotated[
        str | None, typer.Option(metavar="X,Y,W,H", help="A region of the example, in its upright pixels.")
    ] = None,
    expand: options.Expand = False,
    color: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLOR[:SHARE]", help="Search by palette: a CSS name or hex, and a percentage. Repeatable."
        ),
    ] = None,
    pictures: Annotated[
        bool | None,
        typer.Option(help="Show the results as pictures. By default, in terminals that can.", show_default=False),
    ] = None,
    index: options.Index = "default",
    json: options.Json = False,
    csv: options.Csv = False,
    **filters: Any,
) -> None:
    """Find the photos that look like an example, fit words, or have a palette. An example's own file is left out."""
    if bool(images or text is not None) == bool(color):
        raise typer.BadParameter("Give an example image or --text, or else --color.")
    from cbir_faiss.collection import Query, results

    query = Query(
        examples=[sys.stdin.buffer.read() if image == "-" else image for image in images or ()],
        unlike=unlike or (),
        text=text,
        unlike_text=unlike_text or (),
        crop=_parse_crop(crop),
        colors=color or None,
        method=options.weighted_methods(method),
        k=k,
        exact=exact,
        threshold=threshold,
        combine=combine.value,
        expand=expand,
        **filters,
    )
    with options.open_index(index) as photos:
        hits = photos.search(query)
        if json:
            print_json(results.hit_records(hits))
        elif csv:
            print_csv(results.hit_rows(hits))
        elif hits:
            if pictures or (pictures is None and sys.stdout.isatty() and sys.stdin.isatty()):
                from cbir_faiss.cli.pictures import MOST, show

                show([photos.thumbnail(hit) for hit in hits[:MOST]], always=bool(pictures))
            _print_hits(hits)
        else:
            say("No photo matches.")


def _parse_crop(text: str | None) -> tuple[int, int, int, int] | None:
    if text is None:
        return None
    try:
        x, y, width, height = map(int, text.split(","))
    except ValueError:
        raise typer.BadParameter(f"{text!r} is not four whole numbers, X,Y,W,H.", param_hint="--crop") from None
    return x, y, width, height


def _print_hits(hits: list["Hit"]) -> None:
    fused = list(hits[0].distances) if len(hits[0].distances) > 1 else []
    print_table(
        ["Rank", "Distance", *(f"{name} (share)" for name in fused), "Path"],
        (
            [rank, hit.distance, *(f"{hit.distances[name]:.4f} ({hit.shares[name]:.0%})" for name in fused), hit.path]
            for rank, hit in enumerate(hits, 1)
        ),
    )
