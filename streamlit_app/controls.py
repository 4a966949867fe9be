"""The sidebar: how to compare, and what to return. Every change goes to the URL and takes effect at once."""

import functools
import os
from collections import Counter
from typing import Any

import streamlit as st

from cbir_faiss.text import printable

from .markdown import plain
from .results import starting_threshold
from .state import MAX_RESULTS, SHAPES, bound, change, errors_kept
from .visit import Visit

_PAPERS_THRESHOLD = 0.25
_MAX_FOLDERS = 3000


def sidebar(visit: Visit) -> None:
    search = visit.search
    if search.color:
        st.slider("Results", 1, MAX_RESULTS, **bound("k", search.k))
    elif search.view != "copies":
        if search.view != "compare" and (visit.examples or not search.text):
            _methods(visit)
        _limits(visit)
    _folder_filter(visit)
    _shot_filters(visit)


def _limits(visit: Visit) -> None:
    search = visit.search

    def switch(mode: str) -> None:
        with errors_kept():
            wanted = mode == "Threshold" and (st.session_state.get("own_threshold") or starting_threshold(visit))
            change(threshold=(wanted or _PAPERS_THRESHOLD) * (mode == "Threshold"))

    def keep(threshold: float) -> None:
        st.session_state["own_threshold"] = threshold
        change(threshold=threshold)

    if search.threshold or (visit.examples and not search.text):
        to_mode = bound("mode", "Threshold" if search.threshold else "Nearest", switch)
        st.segmented_control("Return", ["Nearest", "Threshold"], required=True, width="stretch", **to_mode)
    if search.threshold:
        st.slider("Share of the largest distance", 0.01, 1.0, **bound("threshold", search.threshold, keep))
        if len(visit.weights) > 1:
            labels = {"and": "AND: every method", "or": "OR: any method"}
            st.radio("Must pass", list(labels), format_func=labels.__getitem__, **bound("combine", search.combine))
        return
    st.slider("Results", 1, MAX_RESULTS, **bound("k", search.k))
    lifts, compares = (
        "Lifts results that resemble the other good results.",
        "Compares every photo, without a shortlist.",
    )
    st.toggle("Re-rank by neighbours", help=lifts, **bound("expand", search.expand))
    st.toggle("Exact search", help=compares, **bound("exact", search.exact))


def _methods(visit: Visit) -> None:
    def choose(names: list[str]) -> None:
        change(
            method=tuple(names), weight=tuple(visit.weights.get(name, 1.0) for name in names) if len(names) > 1 else ()
        )

    def weigh(name: str, weight: float) -> None:
        change(method=tuple(visit.weights), weight=tuple((visit.weights | {name: weight}).values()))

    first, *others = visit.weights
    st.selectbox(
        "Method",
        visit.methods,
        format_func=visit.method_label,
        **bound("first", first, lambda name: choose([name, *(o for o in others if o != name)])),
    )
    st.caption(plain(visit.photos.method(first).summary))
    st.multiselect(
        "Combine with",
        [name for name in visit.methods if name != first],
        format_func=visit.method_label,
        placeholder="Other methods",
        **bound("others", others, lambda names: choose([first, *names])),
    )
    for name, weight in visit.weights.items() if others else ():
        if not visit.search.threshold:
            st.slider(
                f"Weight of {plain(name)}",
                0.05,
                1.0,
                step=0.05,
                **bound(f"weight_{name}", weight, functools.partial(weigh, name)),
            )
        if name != first:
            st.caption(plain(visit.photos.method(name).summary))


def _filter(name: str, value: str | None) -> dict[str, Any]:
    return bound(
        name, value, lambda new: change(**{name: (new or "").strip() if name == "taken" else new or ""}, page=1)
    )


def _folder_filter(visit: Visit) -> None:
    if len(visit.folders) < 2:
        return
    under = visit.search.under
    shallowest = sorted(visit.folders, key=lambda folder: (folder != under, folder.count(os.sep)))[:_MAX_FOLDERS]
    above = os.path.dirname(visit.folders[0]).rstrip(os.sep) + os.sep
    # The URL cannot carry a name that is not UTF-8; such a folder is searched through its parent.
    folders = sorted(folder for folder in shallowest if printable(folder) == folder)
    st.selectbox(
        "Folder",
        folders,
        index=None,
        format_func=_short_names(folders, above).__getitem__,
        placeholder="All folders",
        **_filter("under", under if under in folders else None),
    )
    if under in folders:  # the box cuts a long name short
        st.text(under.removeprefix(above))


def _short_names(folders: list[str], above: str) -> dict[str, str]:
    """Long names often differ only near their ends. Those that would become the same stay whole."""
    whole = {folder: folder.removeprefix(above) for folder in folders}
    short = {folder: name if len(name) <= 44 else f"{name[:16]}…{name[-27:]}" for folder, name in whole.items()}
    counts = Counter(short.values())
    return {folder: name if counts[name] == 1 else whole[folder] for folder, name in short.items()}


def _shot_filters(visit: Visit) -> None:
    search, spelling = visit.search, "A year, month or day, or a range such as `2019-06..2020` or `..2017`."
    st.text_input("Taken", placeholder="2019, or 2019-06..2020", help=spelling, **_filter("taken", search.taken))
    if cameras := list(dict.fromkeys(filter(None, [*visit.cameras, search.camera]))):
        chosen = _filter("camera", search.camera or None)
        st.selectbox("Camera", cameras, None, printable, placeholder="Any camera", **chosen)
    st.pills("Shape", SHAPES, format_func=str.capitalize, **_filter("shape", search.shape or None))
