"""What a search returns."""

import dataclasses
from collections.abc import Iterable, Mapping

import numpy as np

from cbir_faiss.ranking.scored import Scored
from cbir_faiss.store.reader import Snapshot
from cbir_faiss.store.records import Photo


@dataclasses.dataclass(frozen=True, kw_only=True)
class Hit(Photo):
    """A photo that a search found. It can be the example of another search."""

    distance: float
    """The method's true distance, or the fused score where several methods or `expand` decide the order."""
    distances: dict[str, float] = dataclasses.field(hash=False)
    """Each method's own distance."""
    shares: dict[str, float] = dataclasses.field(hash=False)
    """Each method's share of the fused score. They sum to 1. Under a threshold, the deciding method has it all."""


class Hits(list[Hit]):
    """A search's results, nearest first."""

    def __init__(
        self, hits: Iterable[Hit] = (), matches: int | None = None, limits: Mapping[str, float] | None = None
    ) -> None:
        super().__init__(hits)
        self.matches = len(self) if matches is None else matches
        """How many photos passed the threshold, before `k` cut the list short."""
        self.limits = dict(limits or {})
        """With a threshold: the distance under which each method passes a photo."""


def hits_of(snapshot: Snapshot, names: Mapping[str, str], scored: Scored, k: int | None) -> list[Hit]:
    """`names` gives each term's method."""
    scored = scored.best(k)
    ids = scored.ids.tolist()
    photos = snapshot.catalog.photos(ids)
    # Format 1 kept no checksum of the ids, and reading the descriptors' takes too long for a search.
    for name in names.values() if len(photos) < len(ids) or not np.isfinite(scored.scores).all() else ():
        raise snapshot.stored(name).damage
    hits = []
    for image_id, score, distances, parts in zip(
        ids, scored.scores.tolist(), scored.distances.T.tolist(), scored.parts.T.tolist(), strict=True
    ):
        total = sum(parts)
        shares = {name: part / total if total else 1 / len(names) for name, part in zip(names, parts, strict=True)}
        own = dict(zip(names, distances, strict=True))
        hits.append(Hit(**vars(photos[image_id]), distance=score, distances=own, shares=shares))
    return sorted(hits, key=lambda hit: (hit.distance, hit.path))[:k]
