"""The page's own browser components, and the controls that several views share."""

import base64
import io
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import streamlit as st
from PIL import Image

from cbir_faiss import Hit, Photo
from cbir_faiss.progress import Progress
from cbir_faiss.text import progress_line, write_csv
from cbir_faiss.web.routes import file_name, photo_url

from . import state

_ASSETS = {
    path.name: path.read_text(encoding="utf-8")
    for path in Path(__file__).parent.iterdir()
    if path.suffix in (".js", ".css")
}


def _component(name: str) -> Callable[..., Any]:
    # Registering the same definition again is allowed, and each Streamlit runtime needs it once.
    return st.components.v2.component(f"cbir_{name}", js=_ASSETS[f"{name}.js"], css=_ASSETS.get(f"{name}.css"))


def page_style() -> None:
    st.html(f"<style>{_ASSETS['page.css']}</style>")
    _component("paste")(key="paste")


def progress_bar() -> Progress:
    bar = st.progress(0.0, "Starting…")

    def show(stage: str, done: int, total: int | None) -> None:
        bar.progress(done / total if total else 0.0, progress_line(stage, done, total))

    return show


def data_url(image: Image.Image) -> str:
    image.save(buffer := io.BytesIO(), "JPEG", quality=85, comment=b"")
    return "data:image/jpeg;base64," + base64.b64encode(buffer.getvalue()).decode()


def tile(label: str, photo: Photo, **extras: Any) -> dict[str, Any]:
    return {"id": photo.id, "src": photo_url(label, photo), "name": file_name(photo), **extras}


def hit_tiles(label: str, hits: Sequence[Hit]) -> list[dict[str, Any]]:
    return [
        tile(
            label,
            hit,
            rank=rank,
            note=f"{hit.distance:.3f}",
            detail=" · ".join(f"{name} {share:.0%}" for name, share in hit.shares.items())
            if len(hit.shares) > 1
            else "",
        )
        for rank, hit in enumerate(hits, 1)
    ]


def grid(
    key: str,
    tiles: Sequence[dict[str, Any]],
    click: str,
    buttons: Sequence[str],
    size: str = "large",
    method: str | None = None,
) -> None:
    """Thumbnails. `click` and `buttons` name actions of `state.act`; `method` is the one that found these photos."""

    def on_action() -> None:
        if action := st.session_state[key].action:
            state.act(action["name"], int(action["id"]), method)

    data = {"tiles": tiles, "click": click, "buttons": buttons, "size": size}
    _component("grid")(key=key, data=data, on_action_change=on_action)


def crop_area(source: str) -> list[float] | None:
    """A picture to drag on. Returns left, top, right and bottom as shares, once a drag ends."""
    return _component("crop")(key="crop_area", data={"src": source}, on_box_change=lambda: None).box


def picture(source: str, name: str, key: str) -> None:
    _component("picture")(key=key, data={"src": source, "name": name})


def pager(page: int, pages: int) -> None:
    if pages > 1:
        with st.container(horizontal=True, horizontal_alignment="center", vertical_alignment="center"):
            st.button("Previous", disabled=page == 1, on_click=state.change, kwargs={"page": page - 1})
            st.number_input("Page", 1, pages, label_visibility="collapsed", width=80, **state.bound("page", page))
            st.caption(f"of {pages:,}", width="content")
            st.button("Next", disabled=page == pages, on_click=state.change, kwargs={"page": page + 1})


def csv_button(rows: Callable[[], Iterable[Iterable[object]]], name: str) -> None:
    """`rows` is called only on a click."""

    def content() -> bytes:
        write_csv(file := io.BytesIO(), rows())
        return file.getvalue()

    st.download_button("CSV", content, name, "text/csv", icon=":material/download:", on_click="ignore")
