"""Adding, forgetting and moving folders."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

import numpy as np

from cbir_faiss.collection.sync.removed import note_witnesses
from cbir_faiss.errors import InvalidInputError
from cbir_faiss.sources.files import require_folder, require_source
from cbir_faiss.sources.housekeeping import is_passed_over
from cbir_faiss.sources.identity import Identity, identity
from cbir_faiss.sources.locations import PathLike, enclosing_folders, is_url, real_location, shown, spellings
from cbir_faiss.store.catalog import Catalog
from cbir_faiss.store.roots import Roots, Span
from cbir_faiss.store.writer import Writer


def add(writer: Writer, paths: Iterable[PathLike]) -> set[int]:
    """Make folders roots, or let removed files and folders back in. Returns the roots to look at."""
    roots, exclusions = writer.catalog.roots, writer.catalog.exclusions
    by_identity, looked_at = _merge_aliases(writer), set[int]()
    for path in paths:
        location = (
            _within_known(next(spellings(path)), by_identity) or roots.known_spelling(path) or next(spellings(path))
        )
        if was_excluded := exclusions.is_excluded(location):
            exclusions.clear(location)
        around = roots.enclosing(location)
        is_root = around and not around.path
        is_inside = (
            around and (was_excluded or os.path.isfile(location)) and _is_listed(writer.catalog, around, location)
        )
        if not (is_root or is_inside):
            require_source(path)
            roots.mark_unfinished([roots.make(location)])
            if found := _identity(location):
                by_identity[found] = location
            _absorb_files(writer.catalog, location)
        looked_at.update(span.root for span in roots.spans(location))
    return looked_at


def _absorb_files(catalog: Catalog, folder: bytes) -> None:
    """Files that were added by themselves become part of a new root that reaches them."""
    roots = catalog.roots
    for span in roots.spans(folder)[1:]:
        if os.path.isfile(file := roots.location(span.root)[:-1]):
            around = roots.enclosing(file.rpartition(b"/")[0])
            inside = around and Span(around.root, around.folder + file.rpartition(b"/")[2])
            if inside and _is_listed(catalog, inside, file):
                roots.absorb(span.root, inside)


def _identity(location: bytes) -> Identity | None:
    return None if is_url(location) else identity(location + b"/")


def _within_known(location: bytes, roots: Mapping[Identity, bytes]) -> bytes | None:
    """The same place by way of the root that holds it, however that root is spelled."""
    for folder in enclosing_folders(location):
        if (found := _identity(folder[:-1])) and found in roots:
            return roots[found] + location[len(folder) - 1 :]
    return None


def _merge_aliases(writer: Writer) -> dict[Identity, bytes]:
    """Join roots that are one folder, and straighten those that release 0.1.0 stored with `..`."""
    roots, kept = writer.catalog.roots, dict[Identity, bytes]()
    local = {root: location[:-1] for root, location in roots.all().items() if not is_url(location)}
    for root, location in sorted(local.items(), key=lambda pair: (real_location(pair[1] + b"/") != pair[1], pair[0])):
        found, target = _identity(location), real_location(location) if b"/../" in location + b"/" else location
        target = kept.setdefault(found, target) if found else target
        if target != location:
            around = roots.enclosing(target)
            roots.rehome(Span(root), around if around and not around.path else Span(roots.make(target)))
            writer.catalog.exclusions.move(location, target)
            _forget(writer, Span(root))
    return kept


def _is_listed(catalog: Catalog, around: Span, location: bytes) -> bool:
    """Whether the root around `location` reaches it."""
    top = catalog.roots.location(around.root)
    folders = around.path.split(b"/")[: None if os.path.isdir(location) else -1]
    above = (folder[:-1] for folder in enclosing_folders(location) if len(top) < len(folder) <= len(location))
    return not is_passed_over(top, folders) and not any(map(catalog.exclusions.is_excluded, above))


def remove(writer: Writer, paths: Sequence[PathLike]) -> int:
    """Forget files and folders. Below a root they stay excluded. Returns the number of images forgotten."""
    roots, exclusions, removed = writer.catalog.roots, writer.catalog.exclusions, 0
    locations = sorted({roots.known_location(path) for path in paths}, reverse=True)  # innermost first
    for location in locations:
        for span in roots.spans(location):
            exclusions.withhold_span(roots.location(span.root), span)
            removed += _forget(writer, span)
        if roots.enclosing(location):
            exclusions.add(location)
        else:
            exclusions.clear(location)
    for location in locations:
        exclusions.mark_unique(location)
    note_witnesses(writer.catalog)
    return removed


def _forget(writer: Writer, span: Span) -> int:
    roots = writer.catalog.roots
    removed = writer.delete(np.append(roots.ids_in(span), roots.ids_in(span, "held")))
    roots.forget(span)
    return removed


def relocate(catalog: Catalog, old: PathLike, new: PathLike) -> int:
    """Follow a folder to its new place. Returns the number of images that moved with it."""
    require_folder(new)
    # The old place may by now be a link to the new one.
    roots, target = catalog.roots, next(spellings(new))
    foreign = os.fsencode(old).replace(b"\\", b"/").rstrip(b"/")  # as an index from another system has it
    places = [*spellings(old), *filter(None, [foreign])]
    source = next((place for place in places if place != target and roots.spans(place)), None)
    spans = roots.spans(source) if source is not None else []
    moved = sum(len(roots.ids_in(span, table)) for span in spans for table in ("files", "held"))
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
        fits = around and (not around.path or (span.path and _is_listed(catalog, around, place)))
        roots.rehome(Span(-span.root), around if around and fits else Span(roots.make(place)))
        roots.forget(Span(-span.root))  # failures that the new place had already
    catalog.exclusions.move(source, target)
    return moved


def renamed_roots(roots: Roots, among: Collection[int]) -> Iterator[tuple[str, str]]:
    """Missing roots, each with one `among` these that has the same first file. It may also be a backup."""
    for old, root in roots.twins():
        if root in among and not (is_url(old) or os.path.isdir(old)):
            yield shown(old), shown(roots.location(root))
