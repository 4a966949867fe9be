"""What is being searched for: an upload, liked and unliked photos, and a crop."""

import streamlit as st

from cbir_faiss import CbirError, UnreadableImageError
from cbir_faiss.images import read_picture
from cbir_faiss.text import printable
from cbir_faiss.web.routes import photo_url

from . import widgets
from .markdown import plain
from .state import NO_QUERY, Upload, Visit, change, read

_PREVIEW_SIDE = 900


def uploader() -> None:
    # A new key empties the uploader, so that it is ready for the next picture.
    key = f"uploader_{st.session_state.setdefault('uploads', 0)}"

    def receive() -> None:
        if file := st.session_state[key]:
            st.session_state["uploads"] += 1
            try:
                image, size, *_ = read_picture(file.getvalue(), longest=_PREVIEW_SIDE)
            except CbirError as error:
                named = (
                    UnreadableImageError(file.name, error.reason) if isinstance(error, UnreadableImageError) else error
                )
                st.session_state["upload_error"] = str(named)
                return
            st.session_state["uploaded"] = Upload(printable(file.name), file.getvalue(), size, widgets.data_url(image))
            change(**NO_QUERY | {"upload": True, "view": "compare" if read().view == "compare" else ""})

    st.file_uploader("Upload, drop or paste a picture", key=key, on_change=receive)
    if message := st.session_state.pop("upload_error", None):
        st.error(plain(message))


def show(visit: Visit) -> None:
    tiles = [widgets.tile(visit.label, photo, tone="liked") for photo in visit.likes]
    if visit.upload:
        tiles.insert(0, {"id": 0, "src": visit.upload.preview, "name": visit.upload.name, "tone": "liked"})
    if visit.crop:
        tiles[0] |= {
            "src": widgets.data_url(visit.photos.picture(visit.examples[0], crop=visit.crop)),
            "note": "cropped",
        }
    tiles += [widgets.tile(visit.label, photo, tone="unliked", note="less") for photo in visit.unlikes]
    widgets.grid("examples", tiles, "open", ["remove"], "examples")


def crop_button(visit: Visit) -> None:
    if visit.crop:
        st.button("Whole picture", icon=":material/crop_free:", on_click=change, kwargs={"crop": ()})
    elif len(visit.examples) == 1 and st.button("Crop", icon=":material/crop:"):
        _crop(visit)


@st.dialog("Drag over the part to search for", width="large")
def _crop(visit: Visit) -> None:
    if visit.upload:
        source, (width, height) = visit.upload.preview, visit.upload.size
    else:
        photo = visit.likes[0]
        source, width, height = photo_url(visit.label, photo, "view"), photo.width, photo.height
    if box := widgets.crop_area(source):
        left, top, right, bottom = (int(share * side) for share, side in zip(box, (width, height) * 2, strict=True))
        change(crop=(left, top, max(1, right - left), max(1, bottom - top)))
        st.rerun()
