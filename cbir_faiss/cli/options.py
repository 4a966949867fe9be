"""Options that several commands share."""

import functools
import inspect
import itertools
import json
import re
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from cbir_faiss.errors import InvalidInputError
from cbir_faiss.spelling import parse_pairs, parse_weights, parse_where

if TYPE_CHECKING:
    from cbir_faiss import ImageIndex, Method


def _complete_index(incomplete: str) -> list[str]:
    from cbir_faiss import list_indexes

    return [name for name in list_indexes() if name.startswith(incomplete)]


def complete_method(incomplete: str) -> list[str]:
    from cbir_faiss.methods.registry import method_names

    return [name for name in method_names() if name.startswith(incomplete)]


def method_option(help: str, metavar: str = "NAME") -> Any:
    return typer.Option("--method", "-m", metavar=metavar, help=help, autocompletion=complete_method)


Index = Annotated[
    str,
    typer.Option(
        "--index",
        "-i",
        envvar="CBIR_INDEX",
        metavar="NAME",
        help="An index's name, or its directory: anything with a path separator or ending in `.cbir`.",
        autocompletion=_complete_index,
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON value.")]
Csv = Annotated[bool, typer.Option("--csv", help="Print a table for a spreadsheet.")]
Expand = Annotated[bool, typer.Option("--expand", help="Re-rank the results by their own neighbours.")]
Jobs = Annotated[
    int | None, typer.Option("--jobs", "-j", min=1, metavar="N", help="Workers. By default, one per core.")
]
Parameters = Annotated[
    list[str] | None,
    typer.Option(
        "--param",
        metavar="METHOD.NAME=VALUE",
        help="A method's parameter, such as `remsf.regions=4` or `sch.levels=8,4,4`. Repeatable.",
    ),
]


def _filter(metavar: str, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, rich_help_panel="Filters")


_FILTERS = {
    "under": Annotated[str | None, _filter("FOLDER", "Only this folder.")],
    "taken": Annotated[
        str | None, _filter("DATES", "Only photos shot then: `2019`, `2019-06..2020-02-14` or `..2017`.")
    ],
    "camera": Annotated[str | None, _filter("TEXT", "Only cameras with this in their make or model.")],
    "shape": Annotated[
        Literal["landscape", "portrait", "square"] | None, _filter("FORM", "Only `landscape`, `portrait` or `square`.")
    ],
    "min_megapixels": Annotated[float | None, _filter("N", "Only photos of at least this size.")],
    "where": Annotated[
        list[str] | None,
        _filter("KEY=VALUE", "Only photos with this metadata. Repeat a key to allow any of several values."),
    ],
}


def with_filters(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command an option for each filter. They reach it as keywords for the library, in `**filters`."""

    @functools.wraps(command)
    def filtered(*, where: list[str] | None, **arguments: Any) -> None:
        command(**arguments, where=parsed(parse_where, where, "--where"))

    own = [one for one in inspect.signature(command).parameters.values() if one.kind != one.VAR_KEYWORD]
    keyword = inspect.Parameter.KEYWORD_ONLY
    added = [inspect.Parameter(name, keyword, default=None, annotation=kind) for name, kind in _FILTERS.items()]
    vars(filtered)["__signature__"] = inspect.Signature([*own, *added])
    filtered.__annotations__ = command.__annotations__ | _FILTERS
    return filtered


def parsed[Given, Parsed](parse: Callable[[Given], Parsed], given: Given, option: str) -> Parsed:
    try:
        return parse(given)
    except InvalidInputError as error:
        raise typer.BadParameter(str(error), param_hint=option) from None


def pairs(settings: list[str] | None, option: str) -> list[tuple[str, str]]:
    return parsed(parse_pairs, settings, option)


def open_index(location: str) -> ImageIndex:
    from cbir_faiss import ImageIndex

    return ImageIndex.open(location)


def configured_methods(names: Iterable[str], settings: list[str] | None) -> list[str | Method]:
    """`names` and the methods that `--param` names. A repeated parameter gives one method for each value."""
    from cbir_faiss import get_method

    choices: dict[str, dict[str, list[Any]]] = {name: {} for name in names}
    for setting in settings or ():
        if not (parts := re.fullmatch(r"([^.=]+)\.(\w+)=(.+)", setting)):
            raise typer.BadParameter(f"{setting!r} is not METHOD.NAME=VALUE.", param_hint="--param")
        name, key, text = parts.groups()
        try:
            values = json.loads(f"[{text}]")
        except ValueError:
            values = [text]
        several = isinstance(get_method(name).parameters.get(key), tuple)
        choices.setdefault(name, {}).setdefault(key, []).append(values if several or len(values) != 1 else values[0])
    return [
        get_method(name, **dict(zip(grid, values, strict=True))) if grid else name
        for name, grid in choices.items()
        for values in itertools.product(*grid.values())
    ]


def weighted_methods(choices: list[str] | None) -> dict[str, float] | None:
    return parsed(parse_weights, choices, "--method")
