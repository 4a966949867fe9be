"""Why a search found a photo."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from PIL import Image

from cbir_faiss.collection.originals import Example
from cbir_faiss.collection.search.examples import Described, described
from cbir_faiss.errors import InvalidInputError
from cbir_faiss.images import Crop
from cbir_faiss.methods import ImageContext, Method
from cbir_faiss.methods.base import PaletteMethod
from cbir_faiss.methods.explanation import Explanation, aspect_distances, explain, support
from cbir_faiss.store.reader import Snapshot
from cbir_faiss.text import hex_color

_TYPICAL_PHOTOS = 200


@dataclasses.dataclass(frozen=True)
class Likeness:
    """What a match shares with the nearest of a search's examples, as one method sees it."""

    example: int
    """The place of that example among those given."""
    distance: float
    typical: float
    """The median distance from that example to the index's photos."""
    aspects: dict[str, tuple[float, float]]
    """The same two figures for each named part of the descriptor."""
    pictures: tuple[Image.Image, ...] = ()
    """The example and the match. Empty for a method that cannot describe pictures here."""
    support: tuple[np.ndarray, ...] = ()
    """For each picture, a grid from 0 to 1: how much hiding that cell would push the two apart."""
    shared_colors: list[tuple[str, float]] = dataclasses.field(default_factory=list)
    """Hex colours with the share of the picture that both give them, for a method that works by colour."""
    by_color: Explanation | None = None


def likeness(snapshot: Snapshot, examples: Sequence[Example], match: Example, name: str, crop: Crop | None) -> Likeness:
    """`crop` applies to the first example."""
    if not examples:
        raise InvalidInputError("There is nothing to compare the match with. Give at least one example.")
    given = described(snapshot, examples, crop)
    stored, vectors, found = snapshot.stored(name), snapshot.vectors(name, exact=True), Described(snapshot, match, None)
    method, rows, theirs = stored.method, [one.descriptor(name) for one in given], found.descriptor(name)
    distances = method.metric.distances(theirs, rows)
    ours, ids = rows[nearest := int(distances.argmin())], vectors.sample_ids(_TYPICAL_PHOTOS)
    others = vectors.descriptors(ids[:: 1 + len(ids) // _TYPICAL_PHOTOS])
    typical = float(np.median(method.metric.distances(ours, others)))
    totals = Likeness(nearest, float(distances[nearest]), typical, _aspects(method, ours, theirs, others))
    if stored.is_external:
        return totals
    return _with_pictures(totals, stored.describer(), (given[nearest].context, found.context), (ours, theirs))


def _aspects(
    method: Method, ours: np.ndarray, theirs: np.ndarray, others: np.ndarray
) -> dict[str, tuple[float, float]]:
    if not method.aspects:
        return {}
    own = aspect_distances(method, ours, theirs).tolist()
    typical = np.median([aspect_distances(method, ours, other) for other in others], axis=0).tolist()
    return dict(zip(method.aspects, zip(own, typical, strict=True), strict=True))


def _with_pictures(
    totals: Likeness, method: Method, contexts: Sequence[ImageContext], rows: Sequence[np.ndarray]
) -> Likeness:
    shared: list[tuple[str, float]] = []
    if by_color := explain(method, *contexts):
        both = by_color.shares.min(axis=0)
        shared = [(hex_color(by_color.colors[at]), float(both[at])) for at in np.argsort(-both) if both[at]]
    elif isinstance(method, PaletteMethod):
        shared = method.shared_colors(*rows)
    return dataclasses.replace(
        totals,
        pictures=tuple(context.image for context in contexts),
        support=tuple(
            support(method, context.image, other) for context, other in zip(contexts, rows[::-1], strict=True)
        ),
        shared_colors=shared,
        by_color=by_color,
    )
