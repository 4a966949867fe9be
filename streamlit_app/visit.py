"""A search, resolved against the index that it names."""

from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import streamlit as st

from cbir_faiss import CbirError, ImageIndex, Photo
from cbir_faiss.collection import Filter
from cbir_faiss.images import Crop
from cbir_faiss.methods.registry import KEYPOINT_METHOD, PALETTE_METHOD, WORD_METHOD
from cbir_faiss.web.site import Site

from .state import Search, reference

NO_METHODS = "-"
"""For an emptied list of methods to compare, since a URL without any means the usual ones."""


class Gap(NamedTuple):
    """Something that the URL asks for and the index lacks."""

    message: str
    without: dict[str, Any]
    """The changes to the URL that leave it out."""


class Visit:
    def __init__(self, site: Site, label: str, photos: ImageIndex, search: Search) -> None:
        self.site, self.label, self.photos, self.search = site, label, photos, search
        self.revision, installed = photos.revision, photos.installed_methods
        self.upload = site.uploads.get(search.upload)
        self.likes, self.unlikes = (self._known(given) for given in (search.like, search.unlike))
        self.examples: list[bytes | Photo] = [*([self.upload.data] if self.upload else []), *self.likes]
        self.crop: Crop | None = search.crop if search.crop and self.examples else None  # type: ignore[assignment]
        self.methods = [name for name in installed if name != KEYPOINT_METHOD] or installed
        self.has_palettes, self.has_words = PALETTE_METHOD in installed, WORD_METHOD in installed
        finds = {name: photos.method(name).finds for name in self.methods}
        self.method_label = {name: f"{what} ({name})" if what else name for name, what in finds.items()}.__getitem__
        self.has_keypoints = KEYPOINT_METHOD in installed
        weights = zip(search.method, [*search.weight, *[1.0] * len(search.method)], strict=False)
        self.weights = {name: weight for name, weight in weights if name in self.methods}
        self.weights = self.weights or {photos.default_method: 1.0}
        self.folders, self.cameras = _choices(str(photos.path), self.revision, photos)
        self.filters: dict[str, Any] = {
            name: value for name in ("under", "taken", "camera", "shape") if (value := getattr(search, name))
        }

    def photo(self, given: str) -> Photo | None:
        """By its reference, or by a bare id."""
        image_id, _, mark = given.partition(".")
        photo = self.photos.photo(int(image_id)) if image_id.isdecimal() and len(image_id) < 19 else None
        return photo if photo and photo.hash.hex().startswith(mark) else None

    def _known(self, references: tuple[str, ...]) -> list[Photo]:
        return list(dict.fromkeys(filter(None, map(self.photo, references))))

    def gaps(self) -> Iterator[Gap]:
        search = self.search
        if search.upload and not self.upload:
            message = "The uploaded example is no longer here, since uploads are kept only in memory. Upload it again."
            yield Gap(message, {"upload": "", "crop": ()})
        if not all(map(self.photo, search.like + search.unlike)):
            known = {"like": tuple(map(reference, self.likes)), "unlike": tuple(map(reference, self.unlikes))}
            yield Gap(
                "An example is not in this index, or has changed since the search was made.", known | {"crop": ()}
            )
        if lacking := [name for name in search.method if name not in self.methods]:
            kept = {"method": tuple(self.weights), "weight": tuple(self.weights.values())}
            yield Gap(f"This index has no method {lacking[0]}.", kept)
        if lacking := [name for name in search.compare if name not in (*self.methods, NO_METHODS)]:
            yield Gap(f"This index has no method {lacking[0]} to compare.", {"compare": ()})
        if search.text and not self.has_words:
            yield Gap("This index cannot be searched by words.", {"text": ""})
        if search.under and search.under not in self.folders:
            yield Gap(f"This index has no photos in {search.under}", {"under": ""})
        try:
            Filter(taken=search.taken or None, camera=search.camera or None)
        except CbirError as error:
            yield Gap(str(error), {"taken": "", "camera": ""})


@st.cache_resource(max_entries=8, show_spinner=False)
def _choices(path: str, revision: Hashable, _photos: ImageIndex) -> tuple[list[str], list[str]]:
    return _photos.folders(), _photos.cameras()
