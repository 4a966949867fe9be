"""What `match` returns."""

import dataclasses
from typing import NamedTuple

from cbir_faiss.store.records import Photo

KINDS = ("identical", "source", "scene")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Match(Photo):
    """A photo that a query shows."""

    kind: str
    """`identical` has the same bytes. The query shows a `source` or part of it. A `scene` is another shot."""
    score: int
    """How many of the photo's keypoints the query has."""
    corners: tuple[tuple[float, float], ...]
    """The photo's corners in the query's upright pixels, clockwise from its top left. They may lie outside."""
    is_query: bool = False
    """Whether this is the query's own file, and so no second copy of it."""


class Answer(NamedTuple):
    """For one of several queries."""

    query: str | None
    """Its path, if it has one."""
    matches: list[Match]
    error: str | None = None
    """Why it could not be read. Its lack of matches then says nothing."""

    @property
    def is_held(self) -> bool:
        """Whether another file of the collection has this picture."""
        return any(match.kind != "scene" and not match.is_query for match in self.matches)
