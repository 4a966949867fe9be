"""The page's own browser components, and the controls that several views share."""

import base64
import io
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import streamlit as st
from PIL import Image

from cbir_faiss import Hit, Hits, Photo
from cbir_faiss.progress import Progress
from cbir_faiss.text import progress_line, write_csv
from cbir_faiss.web.routes import file_name, photo_url
from cbir_faiss.web.uploads import MAX_UPLOAD_MB

from . import state

_ASSETS = {
    path.name: path.read_text(encoding="utf-8")
    for path in Path(__file__).parent.iterdir()
    if path.suffix in (".js", ".css")
}


def _component(name: str) -> Callable[..., Any]:
    # Registering the same definition again is allowed, and each Streamlit runtime needs it once.
    return st.components.v2.component(f"cbir_{name}", js=_ASSETS[f"{name}.js"], css=_ASSETS.get(f"{name}.css"))


def frame(search: state.Search) -> None:
    """The page's style, and its handling of dropped pictures and of the place to which it is scrolled."""

    def refuse() -> None:
        if name := _sent("frame", "refused"):
            st.session_state["error"] = f"{name} is larger than the limit of {MAX_UPLOAD_MB} MB for an upload."

    st.html(f"<style>{_ASSETS['page.css']}</style>")
    subject = [
        search.index,
        search.view,
        search.page,
        search.upload or search.like[:1],
        search.text,
        bool(search.color),
    ]
    data = {"subject": repr(subject), "mostBytes": MAX_UPLOAD_MB * 10**6}
    _component("frame")(key="frame", data=data, on_refused_change=refuse)


def _sent(key: str, name: str) -> Any:
    """The second click of two can arrive when its component is gone."""
    return st.session_state.get(key, {}).get(name)


def stripes(colors: Iterable[tuple[str, float]]) -> str:
    """HTML for hex colours with their percentages."""
    parts = "".join(f'<div style="width: {share}%; background: {color}"></div>' for color, share in colors)
    return f'<div class="stripes">{parts}</div>'


def progress_bar() -> Progress:
    bar = st.progress(0.0, "Starting…")

    def show(stage: str, done: int, total: int | None) -> None:
        bar.progress(done / total if total else 0.0, progress_line(stage, done, total))

    return show


def data_url(image: Image.Image) -> str:
    image.save(buffer := io.BytesIO(), "JPEG", quality=85, comment=b"")
    return "data:image/jpeg;base64," + base64.b64encode(buffer.getvalue()).decode()


def tile(label: str, photo: Photo, **extras: Any) -> dict[str, Any]:
    return {"id": state.reference(photo), "src": photo_url(label, photo), "name": file_name(photo), **extras}


def hit_tiles(label: str, hits: Hits) -> list[dict[str, Any]]:
    return [
        tile(label, hit, rank=rank, note=f"{hit.distance:.3f}", detail=_by_method(hit, hits.limits))
        for rank, hit in enumerate(hits, 1)
    ]


def _by_method(hit: Hit, limits: Mapping[str, float]) -> str:
    if len(hit.distances) < 2:
        return ""
    if limits:
        return f"Passed by {', '.join(name for name, distance in hit.distances.items() if distance < limits[name])}"
    return " · ".join(f"{name} {distance:.3g}" for name, distance in hit.distances.items())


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
        if action := _sent(key, "action"):
            state.act(action["name"], str(action["id"]), method)

    data = {"tiles": tiles, "click": click, "buttons": buttons, "size": size}
    _component("grid")(key=key, data=data, on_action_change=on_action)


def crop_area(source: str) -> list[float] | None:
    """A picture to drag on. Returns left, top, right and bottom as shares, once a drag ends."""
    return _component("crop")(key="crop_area", data={"src": source}, on_box_change=lambda: None).box


def picture(source: str, name: str, key: str, size: str = "large", **marks: Any) -> None:
    """`outlines` are polygons in shares of the picture, and `support` is a grid that dims it where it is low."""
    _component("picture")(key=key, data={"src": source, "name": name, "size": size, **marks})


def pager(page: int, pages: int) -> None:
    if pages > 1:
        with st.container(horizontal=True, horizontal_alignment="center", vertical_alignment="center"):
            st.button("Previous", disabled=page == 1, on_click=state.change, kwargs={"page": page - 1})
            # A box of its own for each page, or a click just after Back would also send the number that it still shows.
            number = state.bound(f"page_{page}", page, lambda new: state.change(page=new))
            st.number_input("Page", 1, pages, label_visibility="collapsed", width=80, **number)
            st.caption(f"of {pages:,}", width="content")
            st.button("Next", disabled=page == pages, on_click=state.change, kwargs={"page": page + 1})


def csv_button(rows: Callable[[], Iterable[Iterable[object]]], name: str) -> None:
    """`rows` is called only on a click."""

    def content() -> bytes:
        write_csv(file := io.BytesIO(), rows())
        return file.getvalue()

    st.download_button("CSV", content, name, "text/csv", icon=":material/download:", on_click="ignore")
