"""What the user removed stays out wherever it moves."""

import contextlib
import itertools
import os
from collections.abc import Sequence

from cbir_faiss.collection.sync.report import SyncReport
from cbir_faiss.images.formats import PICTURE_SUFFIXES
from cbir_faiss.sources.files import content_hash, open_original
from cbir_faiss.sources.identity import identity
from cbir_faiss.sources.listing import FolderListing
from cbir_faiss.sources.locations import enclosing_folders, is_url, shown, suffix
from cbir_faiss.sources.territory import Territory
from cbir_faiss.store.catalog import Catalog
from cbir_faiss.store.changes import Changes
from cbir_faiss.store.exclusions import Withheld
from cbir_faiss.store.roots import Roots, Span
from cbir_faiss.store.writer import Writer

_WITNESSES = 8


def inode_of(location: bytes) -> str | None:
    """Without its device, whose number changes between starts."""
    found = None if is_url(location) else identity(location)
    return found and str(found[1])


def note_witnesses(catalog: Catalog) -> None:
    """Learn a few files of each removed path that nothing is known of yet, such as one from format 1."""
    for location, known in catalog.exclusions.all().items():
        if known is None and (inode := inode_of(location)):
            folder = FolderListing(location + b"/", Territory([location]))
            files = (folder.root + path for path, size, _ in folder if size and suffix(path) in PICTURE_SUFFIXES)
            for witness in itertools.islice(files, _WITNESSES) if os.path.isdir(location) else [location]:
                with contextlib.suppress(OSError), open_original(witness) as file:
                    catalog.exclusions.withhold(witness, file.seek(0, os.SEEK_END), content_hash(file))
            catalog.exclusions.mark_unique(location)
            catalog.exclusions.note_inode(location, inode)


def keep_out(writer: Writer, changes: Changes, matches: Sequence[tuple[Span, Withheld]], report: SyncReport) -> None:
    """Move each exclusion after its files. A copy of a removed file that is still in its place is a new photo."""
    roots, exclusions = writer.catalog.roots, writer.catalog.exclusions
    inodes, followed = exclusions.all(), dict[bytes, bytes]()
    for span, old in matches:
        location = roots.location(span.root) + span.path
        excluded = next((folder[:-1] for folder in enclosing_folders(old.location) if folder[:-1] in inodes), None)
        if excluded is None or (not is_url(old.location) and os.path.lexists(old.location)):
            continue
        inside = old.location[len(excluded) :]
        if excluded in followed and location == followed[excluded] + inside:
            continue
        place = location.removesuffix(inside) if location.endswith(inside) else None
        if place and excluded not in followed and _is_the_same(roots, excluded, inodes[excluded], place, old):
            source = excluded
            followed[excluded] = place
        elif old.is_unique:
            source, place = followed.get(excluded, excluded) + inside, location
        else:
            continue
        exclusions.move(source, place)
        exclusions.add(place, inode_of(place))
        around = roots.enclosing(place)
        if around and not around.path:  # the user has named it
            exclusions.clear(place)
        elif around:
            changes.leave_out(around)
            report.removed += writer.delete(roots.ids_in(around))
            report.warn(f"{shown(place)} was removed as {shown(source)}, so it stays out until `cbir index` names it.")


def _is_the_same(roots: Roots, excluded: bytes, inode: str | None, place: bytes, witness: Withheld) -> bool:
    """Whether `place`, which holds one of its files, is the removed file or folder itself."""
    if inode and inode == inode_of(place):
        return True
    has_its_name = os.path.basename(place) == os.path.basename(excluded)
    is_vacated = is_url(excluded) or not os.path.lexists(excluded)
    return witness.is_unique and has_its_name and is_vacated and not any(map(roots.has_photos, roots.spans(place)))
