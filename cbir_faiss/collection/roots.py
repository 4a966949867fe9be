"""Adding, forgetting and moving folders. A file belongs to the innermost root that holds it."""

import os
from collections.abc import Iterator, Sequence

from cbir_faiss.errors import InvalidInputError
from cbir_faiss.sources.listing import is_passed_over
from cbir_faiss.sources.locations import PathLike, below, folder_location, is_url, shown, spellings
from cbir_faiss.sources.remote import require_prefix
from cbir_faiss.store.catalog import Catalog, Span
from cbir_faiss.store.writer import Writer

_PATH_TABLES = ("files", "failures")


def require_folder(path: PathLike) -> None:
    location = folder_location(path)
    if is_url(location):
        require_prefix(location)
    elif not os.path.isdir(location):
        problem = (
            "is a file. Name the folder that holds it"
            if os.path.exists(location[:-1])
            else "does not exist. Check its spelling"
        )
        raise InvalidInputError(f"{os.fspath(path)} {problem}.")


def add(catalog: Catalog, path: PathLike) -> list[int]:
    """Make a folder a root, or let a removed file or folder back in. Returns the roots to look at."""
    location = catalog.known_spelling(path) or next(spellings(path))
    was_excluded = catalog.execute("DELETE FROM excluded WHERE location = ?", (location,)).rowcount
    around = catalog.enclosing(location)
    is_root = around and not around.path
    if not (is_root or (around and was_excluded and _is_listed(catalog, around, location))):
        require_folder(path)
        make_root(catalog, location)
    return [span.root for span in catalog.spans(location)]


def make_root(catalog: Catalog, location: bytes) -> None:
    """The new root takes over what the one around it has there."""
    around = catalog.enclosing(location)
    root = _new_root(catalog, location)
    if around:
        _rehome(catalog, around, Span(root, b""))


def _is_listed(catalog: Catalog, around: Span, location: bytes) -> bool:
    """Whether the root around `location` reaches it."""
    top = catalog.roots()[around.root]
    folders = around.path.split(b"/")[: None if os.path.isdir(location) else -1]
    return not any(map(is_passed_over, folders)) and not any(
        other.startswith(top) and location.startswith(other + b"/") for other in catalog.excluded()
    )


def remove(writer: Writer, paths: Sequence[PathLike]) -> int:
    """Forget files and folders. Below a root they stay excluded. Returns the number of images forgotten."""
    locations = {writer.catalog.known_location(path) for path in paths}
    return sum(_remove(writer, location) for location in sorted(locations, reverse=True))  # innermost first


def _remove(writer: Writer, location: bytes) -> int:
    catalog = writer.catalog
    removed = 0
    for span in catalog.spans(location):
        condition, values = span.condition()
        removed += writer.delete(catalog.ids_in(span))
        catalog.execute(f"DELETE FROM failures WHERE {condition}", values)
        if not span.path:
            catalog.execute("DELETE FROM roots WHERE id = ?", (span.root,))
    catalog.execute("DELETE FROM hashed")
    catalog.execute("DELETE FROM excluded WHERE location BETWEEN ? AND ?", below(location + b"/"))
    if catalog.enclosing(location):
        catalog.execute("INSERT OR IGNORE INTO excluded VALUES (?)", (location,))
    return removed


def relocate(catalog: Catalog, old: PathLike, new: PathLike) -> int:
    """Follow a folder to its new place. Returns the number of images that moved with it."""
    require_folder(new)
    # The old place may by now be a link to the new one.
    target = next(spellings(new))
    source = next((place for place in spellings(old) if place != target and catalog.spans(place)), None)
    spans = catalog.spans(source) if source is not None else []
    moved = sum(len(catalog.ids_in(span)) for span in spans)
    if source is None or (not moved and all(span.path for span in spans)):
        raise InvalidInputError(f"The index has nothing to move from {os.fspath(old)}. `cbir info` lists its folders.")
    if catalog.photo_at(old):
        raise InvalidInputError(f"{os.fspath(old)} is a file. `cbir index` follows moved files by itself.")
    roots = catalog.roots()
    catalog.execute("DELETE FROM hashed")
    for span in spans:  # out of the way first: the new place may lie inside the old one, or around it
        _rehome(catalog, span, Span(-span.root, b""))
        if not span.path:
            catalog.execute("DELETE FROM roots WHERE id = ?", (span.root,))
    if any(len(catalog.ids_in(span)) for span in catalog.spans(target)):
        raise InvalidInputError(
            f"The index already has photos under {shown(target)}. Run `cbir remove` on the old folder or the new one."
        )
    for span in spans:
        place = target if span.path else (target + roots[span.root][len(source) :]).rstrip(b"/")
        around = catalog.enclosing(place)
        fits = around and (not around.path or (span.path and _is_listed(catalog, around, place)))
        _rehome(catalog, Span(-span.root, b""), around if around and fits else Span(_new_root(catalog, place), b""))
    catalog.execute(
        "UPDATE OR REPLACE excluded SET location = CAST(? || substr(location, ?) AS BLOB) WHERE location BETWEEN "
        "? AND ?",
        (target, len(source) + 1, *below(source + b"/")),
    )
    return moved


def renamed_roots(catalog: Catalog, among: Sequence[int]) -> Iterator[tuple[str, str]]:
    """Missing roots, each with one `among` these that has the same first file. It may also be a backup."""
    locations = catalog.roots()
    for old, root in catalog.execute(
        "SELECT location, other.root FROM roots "
        "CROSS JOIN files ON files.id = (SELECT id FROM files WHERE root = roots.id ORDER BY path LIMIT 1) "
        "CROSS JOIN files AS other ON (other.hash, other.path) = (files.hash, files.path) AND other.root != files.root"
    ).fetchall():
        if root in among and not (is_url(old) or os.path.isdir(old)):
            yield shown(old), shown(locations[root])


def _new_root(catalog: Catalog, location: bytes) -> int:
    return catalog.value("INSERT INTO roots VALUES (NULL, ?) RETURNING id", (location + b"/",))


def _rehome(catalog: Catalog, old: Span, new: Span) -> None:
    condition, values = old.condition()
    for table in _PATH_TABLES:
        catalog.execute(
            f"UPDATE OR REPLACE {table} SET root = ?, path = CAST(? || substr(path, ?) AS BLOB) WHERE {condition}",
            (new.root, new.folder, len(old.folder) + 1, *values),
        )
