"""From an index's photos to groups of copies."""

import functools
import tempfile
from collections import defaultdict
from collections.abc import Callable

import numpy as np
from PIL import Image

from cbir_faiss.collection.copies import candidates
from cbir_faiss.collection.copies.linking import Links
from cbir_faiss.errors import StorageError
from cbir_faiss.index.parallel import map_blocks
from cbir_faiss.kernels import read_only
from cbir_faiss.matching import placement
from cbir_faiss.matching.placement import LEAST_CORRELATION, align_sketches
from cbir_faiss.matching.sketches import SIDE, VIEWS, decoded, sketches_of
from cbir_faiss.matching.verifier import whole_copy
from cbir_faiss.progress import Progress
from cbir_faiss.store.conditions import Condition
from cbir_faiss.store.faults import REPAIR
from cbir_faiss.store.reader import Snapshot
from cbir_faiss.store.records import Photo

_STEP = 8192


def find_copies(snapshot: Snapshot, within: Condition, progress: Progress) -> list[list[Photo]]:
    by_content: dict[bytes, list[Photo]] = defaultdict(list)
    for photo in snapshot.catalog.photos_by_id(within):
        by_content[photo.hash].append(photo)
    # In order of content, so that neither names nor the order of indexing can change the groups.
    identical = [by_content[content] for content in sorted(by_content)]

    def thumbnail(number: int) -> bytes:
        if (stored := snapshot.thumbnail(identical[number][0])) is None:
            raise StorageError(f"{identical[number][0].path} has no sound thumbnail to compare. {REPAIR}")
        return stored

    links = Links(len(identical))
    if len(identical) > 1:
        _link_copies(links, len(identical), thumbnail, progress)
    groups: dict[int, list[Photo]] = defaultdict(list)
    for number, photos in enumerate(identical):
        groups[links.leader(number)] += photos
    ordered = (sorted(group, key=_quality) for group in groups.values() if len(group) > 1)
    return sorted(ordered, key=lambda group: group[0].path)


def _quality(photo: Photo) -> tuple[bool, int, int, int, str]:
    """Most pixels, then most bytes, then the shortest path: copies get longer names.

    People delete all but the best, so that must be a file that is still there.
    """
    return not photo.is_online, -photo.width * photo.height, -photo.size, len(photo.path), photo.path


def _in_steps(stage: str, work: Callable[[slice], None], count: int, progress: Progress) -> None:
    def work_from(start: int, part: slice) -> None:
        work(slice(start + part.start, start + part.stop))

    for start in range(0, count, _STEP):
        progress(stage, start, count)
        map_blocks(functools.partial(work_from, start), min(_STEP, count - start), 128)


def _link_copies(links: Links, count: int, thumbnail: Callable[[int], bytes], progress: Progress) -> None:
    @functools.lru_cache(maxsize=64)
    def image(number: int) -> Image.Image:
        return decoded(thumbnail(number))[0]

    with tempfile.TemporaryFile() as spill:
        sketches = np.memmap(spill, np.uint8, "w+", shape=(VIEWS * count, 3, SIDE, SIDE))
        boxes = np.zeros((len(sketches), 4))

        def draw(part: slice) -> None:
            for number in range(part.start, part.stop):
                for row, view in enumerate(sketches_of(thumbnail(number)), VIEWS * number):
                    sketches[row], boxes[row] = view

        _in_steps("Reading thumbnails", draw, count, progress)
        progress("Finding candidates", 0, None)
        pairs = candidates.pairs(sketches, np.flatnonzero(boxes[:, 2]))
        # All pages look alike as wholes, so two that have plain margins are told apart without them.
        contents = pairs // VIEWS * VIEWS + 1
        pairs = np.unique(np.where(boxes[contents, 2].all(axis=1, keepdims=True), contents, pairs), axis=0)

        def verify(part: slice) -> None:
            alignments = align_sketches(read_only(sketches), pairs[part])
            for place in np.flatnonzero(alignments[:, :, 0].max(axis=1) > LEAST_CORRELATION):
                pair, found = pairs[part][place], alignments[place]
                first, second = (pair // VIEWS).tolist()
                if links.leader(first) == links.leader(second):
                    continue
                ours, theirs = image(first), image(second)
                rough = placement.warps(found, (ours.size, boxes[pair[0]]), (theirs.size, boxes[pair[1]]))
                if any(whole_copy(ours, theirs, warp) is not None for warp in rough):
                    links.join(first, second)

        _in_steps("Comparing", verify, len(pairs), progress)
