"""From a user's examples and options to hits."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from cbir_faiss.arguments import positive
from cbir_faiss.collection.search.examples import Described, Examples, as_list
from cbir_faiss.collection.search.hits import Hits, hits_of
from cbir_faiss.errors import InvalidInputError, UnknownMethodError
from cbir_faiss.images import Crop
from cbir_faiss.index.parallel import map_blocks
from cbir_faiss.methods import Method
from cbir_faiss.methods.describing import listed
from cbir_faiss.methods.registry import PALETTE_METHOD
from cbir_faiss.ranking import expansion, scoring
from cbir_faiss.sources.locations import PathLike
from cbir_faiss.store.reader import Snapshot

if TYPE_CHECKING:
    from cbir_faiss.methods.palette.wishes import Colors

DEFAULT_K = 10
_SCAN_ROWS = 2**18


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
    liked = [Described(snapshot, example, crop) for example in likes]
    unliked = [Described(snapshot, example, None) for example in unlikes]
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
        return Hits(hits_of(snapshot, list(weights), scored, k), matches=len(scored.ids))
    k = k or DEFAULT_K
    scored = scoring.nearest(terms, max(k, expansion.POOL) if expand else k, among, own_files, exact)
    return Hits(hits_of(snapshot, list(weights), expansion.expanded(terms, scored) if expand else scored, k))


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
    return Hits(hits_of(snapshot, [PALETTE_METHOD], scoring.Scored.plain(ids[found], distances[found]), k))
