"""The first screen: the index's photos, a page at a time."""

import streamlit as st

from cbir_faiss.text import counted

from . import widgets
from .state import current_page
from .visit import Visit

_PER_PAGE = 60


def show(visit: Visit) -> None:
    count = visit.photos.count(**visit.filters)
    page, pages = current_page(visit.search, count, _PER_PAGE)
    hint = "Click one to find others like it." if count else "Loosen the filters."
    st.caption(f"{counted(count, 'photo')}{' under these filters' if visit.filters else ''}. {hint}")
    photos = visit.photos.photos((page - 1) * _PER_PAGE, _PER_PAGE, **visit.filters)
    widgets.grid("gallery", [widgets.tile(visit.label, photo) for photo in photos], "search", ["open"])
    widgets.pager(page, pages)
