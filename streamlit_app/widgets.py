"""The page's own browser components, and ways to show users' text as text."""

import base64
import io
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import streamlit as st
from PIL import Image

from cbir_faiss import Hit, Photo
from cbir_faiss.collection import Progress
from cbir_faiss.text import printable, progress_line

from . import state
from .routes import file_name, photo_url

_ASSETS = {
    path.name: path.read_text(encoding="utf-8")
    for path in Path(__file__).parent.iterdir()
    if path.suffix in (".js", ".css")
}


def _component(name: str) -> Callable[..., Any]:
    # Registering the same definition again is allowed, and each Streamlit runtime needs it once.
    return st.components.v2.component(f"cbir_{name}", js=_ASSETS[f"{name}.js"], css=_ASSETS.get(f"{name}.css"))


def plain(text: object) -> str:
    """For the places where Streamlit reads Markdown. A code span also keeps addresses from becoming links."""
    parts = printable(str(text)).split("`")
    return "".join(
        f"`{part}`" if number % 2 and number < len(parts) - 1 else _escaped(part) for number, part in enumerate(parts)
    )


def _escaped(text: str) -> str:
    words = re.split(r"(\S*(?:/|@|www\.|:\w)\S*)", text)
    return "".join(
        f"`{word}`" if number % 2 else re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", word) for number, word in enumerate(words)
    )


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
    """Thumbnails. `click` and `buttons` name actions of `act`; `method` is the one that found these photos."""

    def on_action() -> None:
        if action := st.session_state[key].action:
            act(action["name"], int(action["id"]), method)

    data = {"tiles": tiles, "click": click, "buttons": buttons, "size": size}
    _component("grid")(key=key, data=data, on_action_change=on_action)


def act(action: str, image_id: int, method: str | None = None) -> None:
    """Id 0 is the upload."""
    search = state.read()
    likes, unlikes = (tuple(other for other in ids if other != image_id) for ids in (search.like, search.unlike))
    if action == "open":
        st.session_state["opened"] = image_id, method
    elif action == "search":
        state.change(**state.NO_QUERY | {"like": (image_id,), "view": "compare" if search.view == "compare" else ""})
    elif action == "like":
        state.change(like=(*likes, image_id), unlike=unlikes, crop=(), color=())
    elif action == "unlike":
        state.change(like=likes, unlike=(*unlikes, image_id))
    elif action == "remove":
        upload = search.upload and image_id != 0
        state.change(**{"like": likes, "unlike": unlikes, "upload": upload} if likes or upload else state.NO_QUERY)


def crop_area(source: str) -> list[float] | None:
    """A picture to drag on. Returns left, top, right and bottom as shares, once a drag ends."""
    return _component("crop")(key="crop_area", data={"src": source}, on_box_change=lambda: None).box


def picture(source: str, name: str, key: str) -> None:
    _component("picture")(key=key, data={"src": source, "name": name})
