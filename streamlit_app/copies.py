"""Groups of copies. The page only shows them."""

from os.path import dirname

import streamlit as st
from rich.filesize import decimal

from cbir_faiss import Group
from cbir_faiss.collection.results import copy_rows
from cbir_faiss.text import counted, printable

from . import widgets
from .state import MAX_RESULTS, Visit, current_page

_PER_PAGE = 12


def show(visit: Visit) -> None:
    bar = st.container(horizontal=True, vertical_alignment="center")
    key = f"copies_{visit.label}"
    if bar.button("Look again", icon=":material/refresh:") or key not in st.session_state:
        with st.empty():
            st.session_state[key] = visit.photos.duplicates(progress=widgets.progress_bar())
            st.empty()
    groups: list[Group] = st.session_state[key]
    with bar:
        widgets.csv_button(lambda: copy_rows(groups), "copies.csv")
        st.caption(f"{counted(len(groups), 'group')} of copies, the best first. Nothing is deleted.", width="content")
    page, pages = current_page(visit.search, len(groups), _PER_PAGE)
    for number, group in enumerate(groups[(page - 1) * _PER_PAGE : page * _PER_PAGE]):
        tiles = [
            widgets.tile(
                visit.label,
                photo,
                # Copies often differ only in their folder.
                detail=f"{photo.width} × {photo.height}, {decimal(photo.size)}\n{printable(dirname(photo.path))}",
                rank=kind,
            )
            for photo, kind in zip(group[:MAX_RESULTS], group.kinds, strict=False)
        ]
        with st.container(border=True):
            st.caption(f"Why the first is best: {group.reason}")
            widgets.grid(f"group_{number}", tiles, "open", ["search"], "whole")
    widgets.pager(page, pages)
