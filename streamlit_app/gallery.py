"""The first screen: the index's photos, a page at a time."""

import math

import streamlit as st

from . import widgets
from .state import Visit, bound, change

_PER_PAGE = 60


def show(visit: Visit) -> None:
    count = len(visit.photos)
    pages = max(1, math.ceil(count / _PER_PAGE))
    page = min(visit.search.page, pages)
    st.caption(f"{count:,} photos. Click one to find others like it.")
    photos = visit.photos.photos((page - 1) * _PER_PAGE, _PER_PAGE)
    widgets.grid("gallery", [widgets.tile(visit.label, photo) for photo in photos], "search", ["open"])
    pager(page, pages)
    _follow_indexing(visit, count)


def pager(page: int, pages: int) -> None:
    if pages > 1:
        with st.container(horizontal=True, horizontal_alignment="center", vertical_alignment="center"):
            st.button("Previous", disabled=page == 1, on_click=change, kwargs={"page": page - 1})
            st.number_input("Page", 1, pages, label_visibility="collapsed", width=80, **bound("page", page))
            st.caption(f"of {pages:,}", width="content")
            st.button("Next", disabled=page == pages, on_click=change, kwargs={"page": page + 1})


@st.fragment(run_every=3)
def _follow_indexing(visit: Visit, shown: int) -> None:
    if len(visit.photos) != shown:
        st.rerun()
