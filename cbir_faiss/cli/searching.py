"""`cbir search`."""

import dataclasses
import enum
import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cbir_faiss.cli import options
from cbir_faiss.cli.output import print_csv, print_json, print_table, say
from cbir_faiss.spelling import parse_crop

if TYPE_CHECKING:
    from cbir_faiss import Hit, Hits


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
    each: Annotated[bool, typer.Option("--each", help="Search for each example by itself, on all cores.")] = False,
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
        str | None, typer.Option(metavar="X,Y,W,H", help="A region of the first example, in its upright pixels.")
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

    examples = [sys.stdin.buffer.read() if image == "-" else image for image in images or ()]
    if each and not examples:
        raise typer.BadParameter("It needs examples.", param_hint="--each")
    query = Query(
        examples=examples[:1] if each else examples,
        unlike=unlike or (),
        text=text,
        unlike_text=unlike_text or (),
        crop=options.parsed(parse_crop, crop, "--crop"),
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
        if each:
            found = photos.search_many(dataclasses.replace(query, examples=example) for example in examples)
            _print_each(list(zip(images or (), found, strict=True)), json, csv)
            return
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


def _print_each(found: list[tuple[str, Hits]], json: bool, csv: bool) -> None:
    from cbir_faiss.collection import results

    header, *rows = results.each_rows(found)
    if json:
        print_json([{"query": name, "hits": results.hit_records(hits)} for name, hits in found])
    elif csv:
        print_csv([header, *rows])
    else:
        print_table(["Query", "Rank", "Distance", "Path"], ([*row[:2], row[3], row[2]] for row in rows))


def _print_hits(hits: list[Hit]) -> None:
    fused = list(hits[0].distances) if len(hits[0].distances) > 1 else []
    print_table(
        ["Rank", "Distance", *(f"{name} (share)" for name in fused), "Path"],
        (
            [rank, hit.distance, *(f"{hit.distances[name]:.4f} ({hit.shares[name]:.0%})" for name in fused), hit.path]
            for rank, hit in enumerate(hits, 1)
        ),
    )
