"""What the API's OpenAPI document says of its answers. `collection.results` writes them, and a test compares."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict


class _Exact(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Problem(_Exact):
    detail: str


class Photo(_Exact):
    id: int
    path: str
    width: int
    height: int
    taken: str | None
    camera: str | None
    key: str | None
    metadata: dict[str, Any]


class Hit(Photo):
    rank: int
    distance: float
    distances: dict[str, float]
    shares: dict[str, float]


class Match(Photo):
    kind: Literal["identical", "source", "scene"]
    score: int
    corners: list[tuple[float, float]]
    is_query: bool
    is_online: bool


class Answer(_Exact):
    query: str | None
    matches: list[Match]
    error: str | None
