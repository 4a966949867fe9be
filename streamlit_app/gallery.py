"""The first screen: the index's photos, a page at a time."""

import streamlit as st

from cbir_faiss.text import counted

from . import widgets
from .state import Visit, current_page

_PER_PAGE = 60


def show(visit: Visit) -> None:
    count = visit.photos.count(visit.under)
    page, pages = current_page(visit.search, count, _PER_PAGE)
    st.caption(
        f"{counted(count, 'photo')}{' in this folder' if visit.under else ''}. Click one to find others like it."
    )
    photos = visit.photos.photos((page - 1) * _PER_PAGE, _PER_PAGE, under=visit.under)
    widgets.grid("gallery", [widgets.tile(visit.label, photo) for photo in photos], "search", ["open"])
    widgets.pager(page, pages)
    _follow_indexing(visit, len(visit.photos))


@st.fragment(run_every=3)
def _follow_indexing(visit: Visit, shown: int) -> None:
    if len(visit.photos) != shown:
        st.rerun()
