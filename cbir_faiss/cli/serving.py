"""`cbir serve` and `cbir demo`."""

import importlib.util
from typing import Annotated

import typer

from cbir_faiss.cli import options
from cbir_faiss.cli.progress import progress_display

Port = Annotated[int | None, typer.Option(min=0, max=65535, metavar="N", help="By default 8501, or the next free one.")]
Host = Annotated[
    str,
    typer.Option(metavar="ADDRESS", help="Where to listen. Any but loopback needs an access token, which is printed."),
]
NoBrowser = Annotated[bool, typer.Option("--no-browser", help="Do not open a browser.")]


def serve(
    folders: Annotated[list[str] | None, typer.Argument(metavar="FOLDER", help="Folders to index meanwhile.")] = None,
    port: Port = None,
    host: Host = "127.0.0.1",
    no_browser: NoBrowser = False,
    index: options.Index = "default",
    no_page: Annotated[bool, typer.Option("--no-page", help="Serve only the JSON API.")] = False,
) -> None:
    """Open the search page, with a JSON API beside it."""
    from cbir_faiss.describing.head_start import help_with_compiling
    from cbir_faiss.web import server

    help_with_compiling()
    show = None if no_page else importlib.import_module("cbir_faiss.page.app").show
    with server.listen(host, port) as listener:
        server.run(listener, host, index, folders or [], show, open_browser=not no_browser)


def demo(port: Port = None, host: Host = "127.0.0.1", no_browser: NoBrowser = False) -> None:
    """Draw a sample gallery, index it and open the search page on it."""
    from cbir_faiss.demo import prepare_demo
    from cbir_faiss.describing.head_start import help_with_compiling

    help_with_compiling()
    with progress_display() as progress:
        name = prepare_demo(progress)
    serve(None, port, host, no_browser, name)
