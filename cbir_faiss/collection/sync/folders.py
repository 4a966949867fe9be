"""Adding, forgetting and moving folders."""

import os
from collections.abc import Collection, Iterator, Sequence

from cbir_faiss.errors import InvalidInputError
from cbir_faiss.sources.files import require_folder
from cbir_faiss.sources.listing import is_passed_over
from cbir_faiss.sources.locations import PathLike, is_url, shown, spellings
from cbir_faiss.store.catalog import Catalog
from cbir_faiss.store.roots import Roots, Span
from cbir_faiss.store.writer import Writer


def add(roots: Roots, path: PathLike) -> list[int]:
    """Make a folder a root, or let a removed file or folder back in. Returns the roots to look at."""
    location = roots.known_spelling(path) or next(spellings(path))
    was_excluded = roots.readmit(location)
    around = roots.enclosing(location)
    is_root = around and not around.path
    if not (is_root or (around and was_excluded and _is_listed(roots, around, location))):
        require_folder(path)
        roots.make(location)
    return [span.root for span in roots.spans(location)]


def _is_listed(roots: Roots, around: Span, location: bytes) -> bool:
    """Whether the root around `location` reaches it."""
    top = roots.location(around.root)
    folders = around.path.split(b"/")[: None if os.path.isdir(location) else -1]
    return not any(map(is_passed_over, folders)) and not any(
        other.startswith(top) and location.startswith(other + b"/") for other in roots.excluded()
    )


def remove(writer: Writer, paths: Sequence[PathLike]) -> int:
    """Forget files and folders. Below a root they stay excluded. Returns the number of images forgotten."""
    roots, removed = writer.catalog.roots, 0
    for location in sorted({roots.known_location(path) for path in paths}, reverse=True):  # innermost first
        for span in roots.spans(location):
            removed += writer.delete(roots.ids_in(span))
            roots.forget(span)
        roots.exclude(location)
    return removed


def relocate(catalog: Catalog, old: PathLike, new: PathLike) -> int:
    """Follow a folder to its new place. Returns the number of images that moved with it."""
    require_folder(new)
    # The old place may by now be a link to the new one.
    roots, target = catalog.roots, next(spellings(new))
    source = next((place for place in spellings(old) if place != target and roots.spans(place)), None)
    spans = roots.spans(source) if source is not None else []
    moved = sum(len(roots.ids_in(span)) for span in spans)
    if source is None or (not moved and all(span.path for span in spans)):
        raise InvalidInputError(f"The index has nothing to move from {os.fspath(old)}. `cbir info` lists its folders.")
    if catalog.photo_at(old):
        raise InvalidInputError(f"{os.fspath(old)} is a file. `cbir index` follows moved files by itself.")
    locations = roots.all()
    for span in spans:  # out of the way first: the new place may lie inside the old one, or around it
        roots.rehome(span, Span(-span.root))
        roots.forget(span)
    if any(map(roots.has_photos, roots.spans(target))):
        raise InvalidInputError(
            f"The index already has photos under {shown(target)}. Run `cbir remove` on the old folder or the new one."
        )
    for span in spans:
        place = target if span.path else (target + locations[span.root][len(source) :]).rstrip(b"/")
        around = roots.enclosing(place)
        fits = around and (not around.path or (span.path and _is_listed(roots, around, place)))
        roots.rehome(Span(-span.root), around if around and fits else Span(roots.make(place)))
    roots.move_exclusions(source, target)
    return moved


def renamed_roots(roots: Roots, among: Collection[int]) -> Iterator[tuple[str, str]]:
    """Missing roots, each with one `among` these that has the same first file. It may also be a backup."""
    for old, root in roots.twins():
        if root in among and not (is_url(old) or os.path.isdir(old)):
            yield shown(old), shown(roots.location(root))
