"""A visitor's search. It lives in the URL, so that it can be bookmarked; only an upload lives in the session."""

import contextlib
import dataclasses
import math
from collections.abc import Callable
from typing import Any

import streamlit as st

from cbir_faiss import ImageIndex, Photo
from cbir_faiss.images import Crop
from cbir_faiss.methods.registry import KEYPOINT_METHOD, PALETTE_METHOD
from cbir_faiss.web.site import Site

MAX_RESULTS = 240


@dataclasses.dataclass(frozen=True)
class Upload:
    name: str
    data: bytes
    size: tuple[int, int]
    preview: str
    """A data URL."""


@dataclasses.dataclass(frozen=True)
class Search:
    """Each field is a URL parameter of the same name."""

    index: str = ""
    view: str = ""
    page: int = 1
    like: tuple[int, ...] = ()
    unlike: tuple[int, ...] = ()
    upload: bool = False
    crop: tuple[int, ...] = ()
    color: tuple[str, ...] = ()
    method: tuple[str, ...] = ()
    weight: tuple[float, ...] = ()
    compare: tuple[str, ...] = ()
    k: int = 24
    threshold: float = 0.0
    combine: str = "and"
    exact: bool = False
    expand: bool = False
    under: str = ""


_ITEM_TYPES: dict[str, Callable[[str], Any]] = {"like": int, "unlike": int, "crop": int, "weight": float}
NO_QUERY: dict[str, Any] = {"like": (), "unlike": (), "upload": False, "crop": (), "color": (), "page": 1}


def read() -> Search:
    """A value that makes no sense counts as absent."""
    values: dict[str, Any] = {}
    for name, default in vars(Search()).items():
        with contextlib.suppress(ValueError):
            if given := st.query_params.get_all(name):
                several = isinstance(default, tuple)
                values[name] = tuple(map(_ITEM_TYPES.get(name, str), given)) if several else type(default)(given[-1])
    search = Search(**values)
    return dataclasses.replace(
        search,
        page=max(search.page, 1),
        k=min(max(search.k, 1), MAX_RESULTS),
        threshold=search.threshold if 0 < search.threshold <= 1 else 0.0,
        combine="or" if search.combine == "or" else "and",
        crop=search.crop if len(search.crop) == 4 else (),
    )


def change(**changes: Any) -> None:
    search, defaults = dataclasses.replace(read(), **changes), Search()
    st.query_params.from_dict(
        {
            name: [str(item) for item in value] if isinstance(value, tuple | list) else str(value)
            for name, value in vars(search).items()
            if value != getattr(defaults, name)
        }
    )


def act(action: str, image_id: int, method: str | None = None) -> None:
    """Do what a photo's button asks. Id 0 is the upload."""
    search = read()
    likes, unlikes = (tuple(other for other in ids if other != image_id) for ids in (search.like, search.unlike))
    if action == "open":
        st.session_state["opened"] = image_id, method
    elif action == "search":
        change(**NO_QUERY | {"like": (image_id,), "view": "compare" if search.view == "compare" else ""})
    elif action == "like":
        change(like=(*likes, image_id), unlike=unlikes, crop=(), color=())
    elif action == "unlike":
        change(like=likes, unlike=(*unlikes, image_id))
    elif action == "remove":
        upload = search.upload and image_id != 0
        change(**{"like": likes, "unlike": unlikes, "upload": upload} if likes or upload else NO_QUERY)


def bound(key: str, value: Any, on_change: Callable[[Any], None] | None = None) -> dict[str, Any]:
    """Keywords for a widget that shows `value`, and by default writes to the URL parameter `key`."""
    st.session_state[key] = value
    write = on_change or (lambda new: change(**{key: new}))
    return {"key": key, "on_change": lambda: write(st.session_state[key])}


def current_page(search: Search, count: int, per_page: int) -> tuple[int, int]:
    """The page to show of `count` items, and how many there are."""
    pages = max(1, math.ceil(count / per_page))
    return min(search.page, pages), pages


class Visit:
    """A search, resolved against the index that it names."""

    def __init__(self, site: Site, label: str, photos: ImageIndex, search: Search) -> None:
        self.site, self.label, self.photos, self.search = site, label, photos, search
        self.upload: Upload | None = st.session_state.get("uploaded") if search.upload else None
        self.likes, self.unlikes = (self._known(ids) for ids in (search.like, search.unlike))
        self.examples: list[bytes | Photo] = [*([self.upload.data] if self.upload else []), *self.likes]
        self.crop: Crop | None = search.crop if search.crop and len(self.examples) == 1 else None  # type: ignore[assignment]
        self.methods = [
            name for name in photos.installed_methods if name != KEYPOINT_METHOD
        ] or photos.installed_methods
        self.has_palettes = PALETTE_METHOD in self.methods
        weights = dict(zip(search.method, [*search.weight, *[1.0] * len(search.method)], strict=False))
        self.weights = {
            name: min(max(weight, 0.05), 1.0)
            for name, weight in weights.items()
            if name in self.methods and math.isfinite(weight)
        } or {photos.default_method: 1.0}
        self.folders = _folders(str(photos.path), len(photos).bit_length(), photos)
        self.under = search.under if search.under in self.folders else None

    def _known(self, ids: tuple[int, ...]) -> list[Photo]:
        return [photo for image_id in dict.fromkeys(ids) if (photo := self.photos.photo(image_id))]


@st.cache_resource(ttl=30, show_spinner=False, refresh_mode="background")
def _folders(path: str, magnitude: int, _photos: ImageIndex) -> list[str]:
    return _photos.folders()
