"""Commands that maintain an index. None of them touches a photo."""

from typing import Annotated, Any

import typer

from cbir_faiss.cli import options
from cbir_faiss.cli.output import print_json, say
from cbir_faiss.cli.progress import progress_display
from cbir_faiss.text import counted, printable


def _report(json: bool, value: Any, sentence: str) -> None:
    if json:
        print_json(value)
    else:
        print(printable(sentence))


def remove(
    paths: Annotated[list[str], typer.Argument(metavar="PATH", help="Files or folders.")],
    index: options.Index = "default",
    json: options.Json = False,
) -> None:
    """Forget files or folders. Below an indexed folder they stay out until named to `cbir index` again."""
    with options.open_index(index) as photos:
        removed = photos.remove(*paths)
    _report(json, {"removed": removed}, f"Forgot {counted(removed, 'image')}. The files are untouched.")


def annotate(
    paths: Annotated[list[str], typer.Argument(metavar="PATH", help="Indexed files or folders.")],
    set_: Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Repeatable.")] = None,
    unset: Annotated[list[str] | None, typer.Option(metavar="KEY", help="A key to remove. Repeatable.")] = None,
    index: options.Index = "default",
    json: options.Json = False,
) -> None:
    """Give photos metadata of your own, for `--where`. It is kept in the index, never in the files."""
    if not (metadata := dict.fromkeys(unset or ()) | dict(options.pairs(set_, "--set"))):
        raise typer.BadParameter("Give --set or --unset.")
    with options.open_index(index) as photos:
        count = photos.annotate(paths, metadata)
    _report(json, {"annotated": count}, f"Annotated {counted(count, 'image')}.")


def relocate(
    old: Annotated[str, typer.Argument(help="Where the folder was.")],
    new: Annotated[str, typer.Argument(help="Where it is now.")],
    index: options.Index = "default",
    json: options.Json = False,
) -> None:
    """Follow a folder that has moved, without decoding anything."""
    with options.open_index(index) as photos:
        moved = photos.relocate(old, new)
    _report(json, {"moved": moved}, f"The index now looks for {counted(moved, 'image')} under {new}.")


def drop(
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
    index: options.Index = "default",
    json: options.Json = False,
) -> None:
    """Delete an index. Photos, and any file that the index did not write, stay."""
    from cbir_faiss import ImageIndex

    directory = ImageIndex.locate(index)
    if not yes and directory.exists():
        typer.confirm(printable(f"Delete the index at {directory}?"), abort=True, err=True)
    kept = ImageIndex.drop(index)
    note = f" {counted(len(kept), 'other file')} stayed there." if kept else ""
    _report(json, {"dropped": str(directory), "kept": kept}, f"Deleted the index at {directory}.{note}")


def verify(index: options.Index = "default", json: options.Json = False) -> None:
    """Check that an index is whole. Exits with status 1 if it is not."""
    with options.open_index(index) as photos:
        problems = photos.verify()
        sound = f"The index is sound: {counted(len(photos), 'image')}."
    _report(
        json,
        {"ok": not problems, "problems": problems},
        f"Found {counted(len(problems), 'problem')}." if problems else sound,
    )
    for problem in problems:
        say(problem)
    if problems:
        raise typer.Exit(1)


def repair(index: options.Index = "default", json: options.Json = False) -> None:
    """Mend the damage that `cbir verify` finds, reading only the photos that it must."""
    from cbir_faiss.collection import results

    with options.open_index(index) as photos, progress_display() as progress:
        report = photos.repair(progress=progress)
    _report(json, results.report_record(report), f"{report.summary()}.")
    for warning in report.warnings:
        say(warning)


def rebuild(
    method: Annotated[list[str] | None, options.method_option("Only this method. Repeatable.")] = None,
    factory: Annotated[
        str | None, typer.Option(metavar="STRING", help="A FAISS factory string, or `auto`. It is remembered.")
    ] = None,
    recall: Annotated[
        float | None,
        typer.Option(min=0, max=1, metavar="R", help="The recall to calibrate for, at first 0.99. It is remembered."),
    ] = None,
    index: options.Index = "default",
    json: options.Json = False,
) -> None:
    """Build the FAISS indexes anew from the stored descriptors."""
    with options.open_index(index) as photos, progress_display() as progress:
        photos.rebuild(method, factory=factory, recall=recall, progress=progress)
        details = {name: one for name, one in photos.info()["details"].items() if not method or name in method}
    built = sum(bool(one["faiss"]) for one in details.values())
    sentence = (
        f"Rebuilt FAISS for {counted(built, 'method')}."
        if built
        else "So few images are scanned exactly, without FAISS."
    )
    _report(json, details, sentence)


def export(
    directory: Annotated[str, typer.Argument(help="A new or empty folder.")],
    method: Annotated[list[str] | None, options.method_option("Only this method. Repeatable.")] = None,
    index: options.Index = "default",
    json: options.Json = False,
) -> None:
    """Write plain `.faiss` and `.npy` files, the id–path table and a manifest."""
    with options.open_index(index) as photos:
        manifest = photos.export(directory, method)
    _report(json, manifest, f"Exported {counted(len(manifest['methods']), 'method')} to {directory}.")
