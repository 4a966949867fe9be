"""The large view of one photo."""

import streamlit as st
from rich.filesize import decimal
from streamlit.delta_generator import DeltaGenerator

from cbir_faiss import Photo
from cbir_faiss.text import printable
from cbir_faiss.web.routes import file_name, photo_url
from cbir_faiss.web.uploads import Upload

from . import colors, state, why, widgets
from .markdown import plain
from .visit import Visit


def show_if_opened(visit: Visit) -> None:
    match state.dialog():
        case ("photo", state.UPLOAD, _) if visit.upload:
            _upload(visit.upload)
        case ("photo", given, method) if photo := visit.photo(given):
            _photo(visit, photo, [method] if method else list(visit.weights))


@st.dialog("Your upload", width="large", on_dismiss=state.close_dialog)
def _upload(upload: Upload) -> None:
    widgets.picture(upload.url, upload.name, "large")
    st.text(upload.name)
    st.caption(f"{upload.size[0]:,} × {upload.size[1]:,} pixels, {decimal(len(upload.data))}")


@st.dialog("Photo", width="large", on_dismiss=state.close_dialog)
def _photo(visit: Visit, photo: Photo, methods: list[str]) -> None:
    is_result = bool(visit.examples or visit.search.text) and photo not in visit.likes + visit.unlikes
    large: DeltaGenerator
    if is_result and visit.examples:
        large, explained = st.tabs(["Large view", "Why this match"], on_change="rerun")
        if explained.open:
            with explained:
                why.show(visit, photo, methods)
    else:
        large = st.container()
    with large:
        widgets.picture(photo_url(visit.label, photo, "view"), file_name(photo), "large")
        st.text(printable(photo.path))
        facts = [f"{photo.width:,} × {photo.height:,} pixels", decimal(photo.size), photo.camera]
        st.caption(plain(", ".join(filter(None, [*facts, f"taken on {photo.taken:%Y-%m-%d}" if photo.taken else ""]))))
        if absence := _absence(visit, photo):
            st.warning(f"{absence} This is its thumbnail, as it was indexed.")
        with st.container(horizontal=True):
            _actions(visit, photo, is_result)
            original = photo_url(visit.label, photo, "original")
            st.link_button("Download", original, icon=":material/download:", disabled=bool(absence))


def _absence(visit: Visit, photo: Photo) -> str:
    if photo.key is not None:
        return "This picture was put in by a program, and has no file."
    if not photo.is_online:
        return "The original is offline."
    return "The file has changed since it was indexed." if visit.photos.is_edited(photo) else ""


def _actions(visit: Visit, photo: Photo, is_result: bool) -> None:
    actions = {"search": ("Search from this", "search")}
    actions |= {"like": ("More like this", "add"), "unlike": ("Less like this", "remove")} if is_result else {}
    actions |= {"palette": ("Use its palette", "palette")} if visit.has_palettes else {}
    for action, (label, icon) in actions.items():
        if st.button(label, icon=f":material/{icon}:", type="primary" if action == "search" else "secondary"):
            state.close_dialog()
            if action == "palette":
                colors.from_example(visit, photo)
            else:
                state.act(action, state.reference(photo))
            st.rerun()
