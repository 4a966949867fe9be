"""In your collection: the photos that an upload was made from."""

from collections.abc import Hashable
from typing import Any

import streamlit as st

from cbir_faiss import Match
from cbir_faiss.web.uploads import Upload

from . import widgets
from .visit import Visit

_KINDS = {"identical": "The same file", "source": "The upload shows this photo"}


def show(visit: Visit) -> None:
    if not (visit.upload and visit.has_keypoints):
        return
    found = _matches(visit.upload.token, visit.label, visit.revision, visit.filters, visit, visit.upload)
    if not found:
        return
    width, height = visit.upload.size
    outlines = [[(x / width, y / height) for x, y in match.corners] for match in found]
    tiles = [widgets.tile(visit.label, one, rank=rank, detail=_KINDS[one.kind]) for rank, one in enumerate(found, 1)]
    with st.container(border=True, key="originals"):
        st.markdown("**In your collection**")
        with st.container(horizontal=True, wrap=False):
            with st.container(width=220, key="region"):
                widgets.picture(visit.upload.url, "Where the upload shows them", "outlined", "small", outlines=outlines)
            widgets.grid("sources", tiles, "open", ["search"], "whole")


@st.cache_resource(max_entries=64, show_spinner=False)
def _matches(
    token: str, label: str, revision: Hashable, filters: dict[str, Any], _visit: Visit, _upload: Upload
) -> list[Match]:
    return [match for match in _visit.photos.match(_upload.data, **filters) if match.kind in _KINDS]
