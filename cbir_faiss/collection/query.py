"""From a user's examples and options to hits."""

import dataclasses
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from cbir_faiss.arguments import positive
from cbir_faiss.collection import expansion, scoring
from cbir_faiss.collection.catalog import Photo
from cbir_faiss.collection.locations import PathLike
from cbir_faiss.collection.originals import is_changed, picture_of
from cbir_faiss.collection.reader import Snapshot
from cbir_faiss.errors import InvalidInputError, UnknownMethodError
from cbir_faiss.images import Crop, ImageSource
from cbir_faiss.index.parallel import map_blocks
from cbir_faiss.methods import ImageContext, Method
from cbir_faiss.methods.describing import listed
from cbir_faiss.methods.registry import PALETTE_METHOD

if TYPE_CHECKING:
    from cbir_faiss.methods.palette.wishes import Colors

DEFAULT_K = 10
_SCAN_ROWS = 2**18


@dataclasses.dataclass(frozen=True)
class Hit(Photo):
    """A photo that a search found. It can be the example of another search."""

    distance: float
    """The method's true distance, or the fused score where several methods or `expand` decide the order."""
    distances: dict[str, float] = dataclasses.field(hash=False)
    """Each method's own distance."""
    shares: dict[str, float] = dataclasses.field(hash=False)
    """Each method's share of the fused score. They sum to 1."""


class Hits(list[Hit]):
    """A search's results, nearest first."""

    def __init__(self, hits: Iterable[Hit] = (), matches: int | None = None) -> None:
        super().__init__(hits)
        self.matches = len(self) if matches is None else matches
        """How many photos passed the threshold, before `k` cut the list short."""


Example = ImageSource | Photo
Examples = Example | Sequence[Example]
MethodChoice = str | Method | Sequence[str | Method] | Mapping[str, float]


def method_weights(method: MethodChoice) -> dict[str, float]:
    if not isinstance(method, Mapping):
        method = {one.name if isinstance(one, Method) else one: 1.0 for one in listed(method)}
    if not all(0 <= weight < math.inf for weight in method.values()) or not any(method.values()):
        raise InvalidInputError(f"Cannot search by {dict(method)}. Give weights of 0 or more, at least one above 0.")
    return {name: weight for name, weight in method.items() if weight}


def search(
    snapshot: Snapshot,
    query: Examples,
    *,
    method: MethodChoice | None,
    k: int | None,
    exact: bool,
    threshold: float | None,
    combine: str,
    unlike: Examples,
    crop: Crop | None,
    under: PathLike | None,
    expand: bool,
) -> Hits:
    k = None if k is None else positive("k", k)
    if combine not in ("and", "or"):
        raise InvalidInputError(f"Cannot combine by '{combine}'. Give 'and' or 'or'.")
    if threshold is not None and not 0 < threshold <= 1:
        raise InvalidInputError(
            f"The threshold {threshold} is not a share of the largest distance. Give one up to 1, such as 0.25."
        )
    if threshold is not None and expand:
        raise InvalidInputError(
            "A threshold applies to true distances, which expanding changes. Choose one of the two."
        )
    method = snapshot.default_method if method is None else method
    weights = method_weights(method)
    for one in listed(method):
        if isinstance(one, Method):
            snapshot.stored(one.name).require_same(one)
    indexes = {name: snapshot.vectors(name) for name in weights}
    likes, unlikes = as_list(query), as_list(unlike)
    if not likes:
        raise InvalidInputError("There is nothing to search for. Give at least one example.")
    if crop is not None and len(likes) > 1:
        raise InvalidInputError("A crop applies to one example. Give one, or leave the crop out.")
    liked = [_Described(snapshot, example, crop) for example in likes]
    unliked = [_Described(snapshot, example, None) for example in unlikes]
    terms = [
        scoring.Term(
            index,
            np.array([example.descriptor(name) for example in liked]),
            np.array([example.descriptor(name) for example in unliked]) if unliked else None,
            weights[name],
        )
        for name, index in indexes.items()
    ]
    own_files = np.array([example.photo.id for example in liked + unliked if example.photo], np.int64)
    among = snapshot.catalog.ids_under(under)
    if threshold is not None:
        scored = scoring.score(terms, scoring.searched_ids(terms, among, own_files))
        relative = scoring.relative(scored.distances, combine)
        scored = (scored._replace(scores=relative) if len(terms) > 1 else scored).take(relative < threshold)
        return Hits(_hits(snapshot, list(weights), scored, k), matches=len(scored.ids))
    k = k or DEFAULT_K
    scored = scoring.nearest(terms, max(k, expansion.POOL) if expand else k, among, own_files, exact)
    return Hits(_hits(snapshot, list(weights), expansion.expanded(terms, scored) if expand else scored, k))


def search_colors(snapshot: Snapshot, colors: "Colors", k: int | None, under: PathLike | None) -> Hits:
    """An exact scan: with part of the picture left free, no embedding ranks as the true cost does."""
    from cbir_faiss.methods.palette import matching, wishes

    wanted, k = wishes.as_array(wishes.parse(colors)), DEFAULT_K if k is None else positive("k", k)
    if PALETTE_METHOD not in snapshot.methods:
        raise UnknownMethodError(f"The index has no palettes. Add them with `cbir index --method {PALETTE_METHOD}`.")
    snapshot.stored(PALETTE_METHOD).describer()
    matrix, ids, allowed = snapshot.vectors(PALETTE_METHOD).view(snapshot.catalog.ids_under(under))
    parts = map_blocks(lambda part: matching.match(wanted, matrix[part], allowed[part], k), len(ids), _SCAN_ROWS)
    distances = np.concatenate([np.empty(0, np.float32), *parts])
    found = np.flatnonzero(distances >= 0)
    return Hits(_hits(snapshot, [PALETTE_METHOD], scoring.Scored.plain(ids[found], distances[found]), k))


def as_list(examples: Examples) -> list[Example]:
    return list(examples) if isinstance(examples, list | tuple) else [examples]  # type: ignore[list-item]


class _Described:
    """An example, decoded at most once, and only if the index does not hold its descriptor."""

    def __init__(self, snapshot: Snapshot, example: Example, crop: Crop | None) -> None:
        self._snapshot, self._example, self._crop = snapshot, example, crop
        self._context: ImageContext | None = None
        self.photo = indexed_photo(snapshot, example)
        # A `Photo` means the picture as it was indexed; a path means whatever the file holds now.
        self._as_indexed = self.photo is not None and (isinstance(example, Photo) or not is_changed(self.photo))

    def descriptor(self, name: str) -> np.ndarray:
        if self.photo and self._as_indexed and self._crop is None:
            index = self._snapshot.vectors(name)
            if index.contains([self.photo.id])[0]:
                return index.descriptors([self.photo.id])[0]
        method = self._snapshot.stored(name).describer()
        if self._context is None:
            source = self.photo or self._example
            self._context = ImageContext(picture_of(self._snapshot, source, self._crop).image)
        return method.describe_batch([self._context])[0]


def indexed_photo(snapshot: Snapshot, example: Example) -> Photo | None:
    if isinstance(example, Photo):
        known = snapshot.catalog.photos([example.id]).get(example.id)
        # It may come from another index, where ids mean something else.
        return known if known and known.hash == example.hash else snapshot.catalog.photo_at(example.path)
    return snapshot.catalog.photo_at(example) if isinstance(example, str | os.PathLike) else None


def _hits(snapshot: Snapshot, names: list[str], scored: scoring.Scored, k: int | None) -> list[Hit]:
    scored = scored.best(k)
    ids = scored.ids.tolist()
    photos = snapshot.catalog.photos(ids)
    hits = []
    for image_id, score, distances, parts in zip(
        ids, scored.scores.tolist(), scored.distances.T.tolist(), scored.parts.T.tolist(), strict=True
    ):
        total = sum(parts)
        shares = {name: part / total if total else 1 / len(names) for name, part in zip(names, parts, strict=True)}
        own = dict(zip(names, distances, strict=True))
        hits.append(Hit(**vars(photos[image_id]), distance=score, distances=own, shares=shares))
    return sorted(hits, key=lambda hit: (hit.distance, hit.path))[:k]
