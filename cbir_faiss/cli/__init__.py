"""The `cbir` command. Each command imports the library when it runs, so that `--help` starts at once."""

import atexit
import gc
import signal
import sys
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from cbir_faiss import __version__
from cbir_faiss.cli import duplicates, evaluating, indexing, inspecting, managing, matching, searching, serving
from cbir_faiss.cli.output import route_messages, say
from cbir_faiss.errors import CbirError


class _PlainFlags:
    """A flag takes no value, so its help shows no type."""

    def get_params(self, context: Any) -> list[Any]:
        parameters = super().get_params(context)  # type: ignore[misc]
        for parameter in parameters:
            if getattr(parameter, "is_flag", False):
                parameter.metavar = ""
        return parameters


class _Group(_PlainFlags, TyperGroup):
    pass


class _Command(_PlainFlags, TyperCommand):
    pass


app = typer.Typer(
    name="cbir",
    cls=_Group,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
    context_settings={"help_option_names": ["-h", "--help"]},
)

_PANELS: dict[str, list[Callable[..., None]]] = {
    "Find pictures": [
        indexing.index,
        searching.search,
        matching.match,
        serving.serve,
        serving.demo,
        duplicates.duplicates,
        evaluating.evaluate,
    ],
    "Look at indexes": [inspecting.list_, inspecting.info, inspecting.methods, inspecting.failures],
    "Manage an index": [
        managing.annotate,
        managing.remove,
        managing.relocate,
        managing.drop,
        managing.verify,
        managing.repair,
        managing.rebuild,
        managing.export,
    ],
}
for _panel, _commands in _PANELS.items():
    for _command in _commands:
        app.command(_command.__name__.rstrip("_"), cls=_Command, rich_help_panel=_panel)(_command)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"cbir-faiss {__version__}")
        raise typer.Exit


@app.callback()
def options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Image search by example: index folders of photos, then find the ones that look alike."""


def main() -> None:
    route_messages()
    # Importing numba makes many lasting objects. Collecting among them, then and at exit, only slows a search.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    try:
        app(prog_name="cbir")
    except CbirError as error:
        say(f"Error: {error}")
        sys.exit(1)
    except MemoryError:
        say("Error: There is not enough memory. Close other programs, or ask for less at once.")
        sys.exit(1)
    except RuntimeError as error:
        # Ctrl-C can strike while a wait in `threading` takes its lock back, which then fails to release that lock.
        if not isinstance(error.__context__, KeyboardInterrupt):
            raise
        sys.exit(128 + signal.SIGINT)
