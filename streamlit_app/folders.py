"""Indexing from the page, which only visitors on this machine get."""

import streamlit as st

from cbir_faiss import ImageIndex
from cbir_faiss.demo import prepare_demo
from cbir_faiss.text import printable
from cbir_faiss.web.site import Site

from .markdown import plain
from .widgets import progress_bar


def show(site: Site, label: str, roots: list[str]) -> None:
    with st.form("index_folder", border=False):
        folder = st.text_input("Folder of photos on this computer", placeholder="~/Pictures").strip().strip('"')
        with st.container(horizontal=True):
            adding = st.form_submit_button("Index this folder", type="primary", icon=":material/add_photo_alternate:")
            refreshing = bool(roots) and st.form_submit_button("Refresh all folders", icon=":material/refresh:")
            demo = st.form_submit_button("Open the demo", icon=":material/palette:")
    st.caption("Your photos are only read, never changed, and nothing leaves this computer.")
    for root in roots:
        st.text(printable(root))
    if demo:
        st.query_params.from_dict({"index": prepare_demo(progress_bar())})
        st.rerun()
    if adding and not folder:
        st.warning("Type the path of a folder first.")
    elif adding or refreshing:
        report = ImageIndex.update(site.indexes()[label], *[folder] * adding, progress=progress_bar())
        unread = [f"{one.path}: {one.reason}" for one in (*report.failures, *report.postponed)]
        st.session_state["notices"] = [f"{report.summary()}.", *report.warnings, *unread[:3]]
        st.query_params.from_dict({} if label == site.main else {"index": label})
        st.rerun()


def show_notices() -> None:
    if notices := st.session_state.pop("notices", None):
        st.info("  \n".join(map(plain, notices)))
