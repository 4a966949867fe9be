"""Commands that only look: `list`, `info`, `methods` and `failures`."""

from typing import Any

from cbir_faiss.cli import options
from cbir_faiss.cli.output import print_csv, print_json, print_table, say
from cbir_faiss.errors import CbirError
from cbir_faiss.text import printable


def list_(json: options.Json = False) -> None:
    """List the named indexes."""
    from cbir_faiss import ImageIndex, list_indexes

    found: list[dict[str, Any]] = []
    for name in list_indexes():
        found.append({"name": name, "path": str(ImageIndex.locate(name))})
        try:
            with options.open_index(name) as photos:
                found[-1] |= {"images": len(photos), "methods": photos.methods, "roots": photos.roots}
        except CbirError as error:
            found[-1]["problem"] = str(error)
    if json:
        print_json(found)
    elif found:
        rows = ([one["name"], one.get("images", "?"), one.get("problem") or ", ".join(one["roots"])] for one in found)
        print_table(["Name", "Images", "Folders"], rows)
    else:
        say(f"There is no index in {ImageIndex.locate('default').parent}. Create one with `cbir index FOLDER`.")


def info(index: options.Index = "default", json: options.Json = False) -> None:
    """Show an index's contents, size, FAISS indexes and estimated recall."""
    from rich.filesize import decimal

    with options.open_index(index) as photos:
        facts = photos.info()
    if json:
        print_json(facts)
        return
    lines = [
        f"Index     {facts['path']} (format {facts['format']}, {decimal(facts['bytes'])})",
        f"Images    {facts['images']:,} ({facts['failed']:,} failed, {facts['skipped']:,} skipped)",
        *(f"Folder    {root}{' (unfinished)' * (root in facts['unfinished'])}" for root in facts["roots"]),
        *(f"Excluded  {path}" for path in facts["excluded"]),
    ]
    print("\n".join(map(printable, lines)), end="\n\n")
    print_table(
        ["Method", "Images", "Dim", "Metric", "FAISS index", "Recall at 1, 10, 100"],
        (
            [
                name + " (default)" * (name == facts["default_method"]),
                *(one[key] for key in ("images", "dim", "metric")),
                one["faiss"] or "none: exact scan",
                ", ".join(f"{recall:.3f}" for recall in one["recall"].values()) if one["recall"] else "exact",
            ]
            for name, one in facts["details"].items()
        ),
    )
    if facts["held"]:
        say(f"{facts['held']:,} more images have vanished, and are held out of the results in case they return.")
    if lacking := facts["without_details"]:
        say(f"The dates and cameras of {lacking:,} images have not been read yet. `cbir index` reads them.")
    for name, one in facts["details"].items():
        if one["problem"]:
            say(f"'{name}' keeps its data, but cannot be used as it is. {one['problem']}")
        elif lacking := facts["images"] - one["images"]:
            say(f"{lacking:,} images lack '{name}'. `cbir index` fills them in.")


def methods(json: options.Json = False) -> None:
    """List the methods, with their metrics and parameters."""
    from cbir_faiss import list_methods
    from cbir_faiss.methods.registry import DEFAULT_METHOD

    installed = list_methods()
    if json:
        print_json(
            [
                {
                    "name": method.name,
                    "summary": method.summary,
                    "metric": method.metric.name,
                    "dim": method.dim,
                    "parameters": method.parameters,
                    "default": method.name == DEFAULT_METHOD,
                    "built_by_default": method.built_by_default,
                }
                for method in installed
            ]
        )
        return
    print_table(
        ["Method", "Dim", "Metric", "Built", "Compares"],
        (
            [
                method.name + " (default)" * (method.name == DEFAULT_METHOD),
                method.dim,
                method.metric.name,
                "by default" if method.built_by_default else "on request",
                method.summary,
            ]
            for method in installed
        ),
    )


def failures(index: options.Index = "default", json: options.Json = False, csv: options.Csv = False) -> None:
    """List the picture files that could not be read or were skipped, with reasons."""
    from cbir_faiss.collection import results

    with options.open_index(index) as photos:
        found = photos.failures()
    if json:
        print_json(results.failure_records(found))
    elif csv:
        print_csv(results.failure_rows(found))
    elif found:
        print_table(["Kind", "Path", "Reason"], ([one.kind, one.path, one.reason] for one in found))
    else:
        say("Every picture file was read.")
