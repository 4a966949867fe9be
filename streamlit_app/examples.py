"""What is being searched for: words, an upload, liked and unliked photos, and a crop."""

import streamlit as st

from cbir_faiss.methods.registry import WORD_METHOD
from cbir_faiss.web.routes import photo_url

from . import colors, state, widgets
from .state import UPLOAD, bound, change
from .visit import Visit


def query_bar(visit: Visit) -> None:
    """A picture can be dropped or pasted on any view, so where the bar is out of place it is only hidden."""
    # A new key empties the uploader, so that it is ready for the next picture.
    key = f"uploader_{st.session_state.setdefault('uploads', 0)}"

    def receive() -> None:
        if file := st.session_state.get(key):
            st.session_state["uploads"] += 1
            with state.errors_kept():
                state.new_query(upload=visit.site.uploads.add(file.name, file.getvalue()).token)

    def ask(text: str) -> None:
        has_query = bool(text.strip() or visit.examples)
        change(**{"text": text.strip(), "threshold": 0.0, "view": ""} if has_query else state.NO_QUERY)

    is_hidden = visit.search.view in ("copies", "folders") or visit.search.color
    with st.container(horizontal=True, vertical_alignment="bottom", key="hidden" if is_hidden else "query"):
        st.file_uploader("Upload, drop or paste a picture", key=key, on_change=receive)
        st.text_input(
            "Or say what the photos show",
            placeholder="a red bus at night" if visit.has_words else "Words are not indexed",
            max_chars=2000,
            icon=":material/search:",
            disabled=not visit.has_words,
            help=None
            if visit.has_words
            else f"Install the `neural` extra, and run `cbir index --method {WORD_METHOD}`.",
            **bound("text", visit.search.text, ask),
        )


def show(visit: Visit) -> None:
    tiles = [widgets.tile(visit.label, photo, tone="liked") for photo in visit.likes]
    if visit.upload:
        tiles.insert(0, {"id": UPLOAD, "src": visit.upload.url, "name": visit.upload.name, "tone": "liked"})
    if visit.crop:
        tiles[0] |= {
            "src": widgets.data_url(visit.photos.picture(visit.examples[0], crop=visit.crop)),
            "note": "cropped",
        }
    tiles += [widgets.tile(visit.label, photo, tone="unliked", note="less") for photo in visit.unlikes]
    with st.container(horizontal=True, vertical_alignment="center", key="chosen"):
        if tiles:
            widgets.grid("examples", tiles, "open", ["remove"], "examples")
        if visit.examples:
            with st.container(width="content", gap=None):
                _tools(visit)


def _tools(visit: Visit) -> None:
    if visit.crop:
        st.button("Whole picture", icon=":material/crop_free:", type="tertiary", on_click=change, kwargs={"crop": ()})
    else:
        name = "Crop" if len(visit.examples) == 1 else "Crop the first"
        st.button(name, icon=":material/crop:", type="tertiary", on_click=state.open_dialog, args=("crop",))
    if visit.has_palettes:
        first = (visit, visit.examples[0])
        st.button("Its palette", icon=":material/palette:", type="tertiary", on_click=colors.from_example, args=first)
    if state.dialog() == ("crop",):
        _crop(visit)


@st.dialog("Choose the part to search for", width="large", on_dismiss=state.close_dialog)
def _crop(visit: Visit) -> None:
    if visit.upload:
        source, (width, height) = visit.upload.url, visit.upload.size
    else:
        photo = visit.likes[0]
        source, width, height = photo_url(visit.label, photo, "view"), photo.width, photo.height
    st.caption(
        "Drag over it. Or move the frame with the arrow keys, size it with Shift and the arrows, and press Enter."
    )
    if box := widgets.crop_area(source):
        left, top, right, bottom = (int(share * side) for share, side in zip(box, (width, height) * 2, strict=True))
        change(crop=(left, top, max(1, right - left), max(1, bottom - top)))
        st.rerun()
