"""Groups of copies. The page only shows them."""

import math

import streamlit as st
from rich.filesize import decimal

from cbir_faiss import Photo
from cbir_faiss.text import printable

from . import widgets
from .gallery import pager
from .state import MAX_RESULTS, Visit

_PER_PAGE = 12


def show(visit: Visit) -> None:
    again = st.button("Look again", icon=":material/refresh:")
    key = f"copies_{visit.label}"
    if again or key not in st.session_state:
        with st.empty():
            st.session_state[key] = visit.photos.duplicates(progress=widgets.progress_bar())
            st.empty()
    groups: list[list[Photo]] = st.session_state[key]
    st.caption(f"{len(groups):,} groups of copies and near-copies, the best copy first. Nothing is deleted.")
    pages = max(1, math.ceil(len(groups) / _PER_PAGE))
    page = min(visit.search.page, pages)
    for number, group in enumerate(groups[(page - 1) * _PER_PAGE : page * _PER_PAGE]):
        tiles = [
            widgets.tile(
                visit.label,
                photo,
                title=printable(photo.path),
                detail=f"{photo.width} × {photo.height}, {decimal(photo.size)}",
                rank="best" if place == 0 else None,
            )
            for place, photo in enumerate(group[:MAX_RESULTS])
        ]
        with st.container(border=True):
            widgets.grid(f"group_{number}", tiles, "open", ["search"], "small")
    pager(page, pages)
