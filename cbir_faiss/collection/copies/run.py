"""From an index's photos to groups of copies."""

import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

from PIL import Image

from cbir_faiss.collection.copies import merit
from cbir_faiss.collection.copies.candidates import Pairs, candidate_pairs
from cbir_faiss.collection.copies.group import Group
from cbir_faiss.collection.copies.linking import Links
from cbir_faiss.collection.copies.relation import Is
from cbir_faiss.collection.copies.settling import Family, Settling
from cbir_faiss.collection.copies.versions import Version
from cbir_faiss.collection.originals import sound_thumbnail
from cbir_faiss.index.parallel import in_steps, serial_blas
from cbir_faiss.matching.sketches import decoded
from cbir_faiss.progress import Progress, no_progress
from cbir_faiss.store.conditions import Condition
from cbir_faiss.store.reader import Snapshot
from cbir_faiss.store.records import NO_PICTURE, Photo
from cbir_faiss.text import counted

_log = logging.getLogger(__name__)
_LONG_CHAIN = 24


def find_copies(
    snapshot: Snapshot, within: Condition, preferred: Collection[int], similar: bool, progress: Progress
) -> list[Group]:
    by_content: dict[bytes, list[Photo]] = defaultdict(list)
    for photo in snapshot.catalog.photos_by_id(within):
        by_content[photo.hash].append(photo)
    # In order of content, so that neither names nor the order of indexing can change the groups.
    contents = [by_content[content] for content in sorted(by_content) if content != NO_PICTURE]

    def thumbnail(number: int) -> bytes:
        return sound_thumbnail(snapshot, contents[number][0])

    with serial_blas():
        pairs = candidate_pairs(len(contents), thumbnail, progress) if len(contents) > 1 else {}
        involved = sorted(
            {*(n for pair in pairs for n in pair), *(n for n, same in enumerate(contents) if len(same) > 1)}
        )
        checked = in_steps("Checking files", lambda n: Version.of(contents[n], preferred), involved, progress)
        versions = dict(zip(involved, checked, strict=True))
        families = _families(versions, pairs, lambda number: decoded(thumbnail(number))[0], similar, progress)
    _warn(versions, families, similar)
    return sorted(
        (group for group in _groups(versions, families, similar) if len(group) > 1), key=lambda one: one[0].path
    )


def _families(
    versions: Mapping[int, Version],
    pairs: Pairs,
    image: Callable[[int], Image.Image],
    similar: bool,
    progress: Progress,
) -> list[Family]:
    """Short chains are settled side by side, and a long one by all cores together."""
    links = Links([*pairs, *((number, number) for number in versions)])
    chained: dict[int, Pairs] = defaultdict(dict)
    for pair, warps in pairs.items():
        chained[links.leader(pair[0])][pair] = warps
    chains = [({n: versions[n] for n in chain}, chained[links.leader(chain[0])]) for chain in links.chains()]
    short = [chain for chain in chains if len(chain[0]) < _LONG_CHAIN]
    found = in_steps("Comparing", lambda chain: Settling(*chain, image, similar).families(), short, progress)
    for chain in chains:
        if len(chain[0]) >= _LONG_CHAIN:
            settling = Settling(*chain, image, similar, lambda work, ring: in_steps("", work, ring, no_progress))
            found.append(settling.families(progress))
    return [family for families in found for family in families]


def _groups(versions: Mapping[int, Version], families: Sequence[Family], similar: bool) -> Iterator[Group]:
    def files(number: int, kind: str) -> list[tuple[Photo, str]]:
        return [(photo, kind) for photo in versions[number].files]

    # What has no copy of its own may be listed beside one photo that it resembles.
    single = (
        {one.best for one in families if not one.copies and len(versions[one.best].files) < 2} if similar else set()
    )
    resembling: dict[int, dict[int, Is]] = defaultdict(dict)
    for family in families:
        for number, relation in family.others.items():
            resembling[family.best][number] = resembling[number][family.best] = relation.kind
    for family in sorted(families, key=lambda one: one.best in single):
        best = versions[family.best]
        if similar and not family.copies and len(best.files) < 2 and family.best not in single:
            continue
        single.discard(family.best)
        members = files(family.best, "best")[:1] + files(family.best, "identical")[1:]
        members += [member for number in family.copies for member in files(number, "near")]
        members += [
            (photo, "offline") for number in (family.best, *family.copies) for photo in versions[number].offline
        ]
        has_copies = len(members) > 1
        for number in sorted(resembling[family.best].keys() & single, key=lambda n: versions[n].photo.path):
            single.remove(number)
            kind = "unsure" if resembling[family.best][number] is Is.UNSURE else "similar"
            members += [(photo, kind) for photo in versions[number].files + versions[number].offline]
        yield Group(members, _reason(best, family) if has_copies else "None of these is a copy of another.")


def _reason(best: Version, family: Family) -> str:
    given = {reason for relation in family.copies.values() for reason in relation.reasons if relation.kind is Is.LESSER}
    if not best.files:
        return "None of these files is here now."
    if family.copies and not given:
        return "Nothing tells which came first, and it holds all that the others do."
    if not given:
        if len(best.files) == 1:
            given = {merit.ONLINE}
        elif best.is_preferred:
            given = {merit.PREFERRED}
        else:
            return "They have the same bytes, and it has the shortest path of those that are no links."
    *most, last = (reason for reason in merit.REASONS if reason in given)
    return f"It {', '.join(most)}, and {last}." if most else f"It {last}."


def _warn(versions: Mapping[int, Version], families: Sequence[Family], similar: bool) -> None:
    if edited := [photo.path for version in versions.values() for photo in version.edited]:
        _log.warning(
            "Left out %s that changed since indexing, such as %s. Run `cbir index`.",
            counted(len(edited), "file"),
            min(edited),
        )
    unsure = {n for family in families for n, relation in family.others.items() if relation.kind is Is.UNSURE}
    if unsure and not similar:
        _log.warning(
            "Cannot tell whether %s are copies, such as %s: the originals are offline or unreadable, and thumbnails "
            "are too small to decide. `--similar` lists them as unsure.",
            counted(len(unsure), "picture"),
            min(versions[number].photo.path for number in unsure),
        )
