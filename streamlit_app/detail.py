"""The large view of one photo."""

import streamlit as st
from rich.filesize import decimal
from streamlit.delta_generator import DeltaGenerator

from cbir_faiss import Photo
from cbir_faiss.text import printable
from cbir_faiss.web.routes import file_name, photo_url

from . import colors, why, widgets
from .state import Visit, act


def show_if_opened(visit: Visit) -> None:
    image_id, method = st.session_state.pop("opened", (0, None))
    if photo := visit.photos.photo(image_id):
        _dialog(visit, photo, [method] if method else list(visit.weights))


@st.dialog("Photo", width="large")
def _dialog(visit: Visit, photo: Photo, methods: list[str]) -> None:
    is_result = bool(visit.examples) and photo not in visit.likes
    large: DeltaGenerator
    if is_result:
        large, explained = st.tabs(["Large view", "Why this match"], on_change="rerun")
        if explained.open:
            with explained:
                why.show(visit, photo, methods)
    else:
        large = st.container()
    with large:
        widgets.picture(photo_url(visit.label, photo, "view"), file_name(photo), "large")
        st.text(printable(photo.path))
        online = photo.is_online
        st.caption(
            f"{photo.width:,} × {photo.height:,} pixels, {decimal(photo.size)}"
            + ("" if online else ". The original is offline; this is its thumbnail.")
        )
        with st.container(horizontal=True):
            actions = {"search": ("Search from this", ":material/search:")}
            if is_result:
                actions |= {
                    "like": ("More like this", ":material/add:"),
                    "unlike": ("Less like this", ":material/remove:"),
                }
            for action, (label, icon) in actions.items():
                if st.button(label, icon=icon, type="primary" if action == "search" else "secondary"):
                    act(action, photo.id)
                    st.rerun()
            if visit.has_palettes and st.button("Use its palette", icon=":material/palette:"):
                colors.from_example(visit, photo)
                st.rerun()
            st.link_button(
                "Download", photo_url(visit.label, photo, "original"), icon=":material/download:", disabled=not online
            )
