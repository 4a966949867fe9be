"""The sidebar: how to compare, and what to return. Every change goes to the URL and takes effect at once."""

import functools
import os

import streamlit as st

from cbir_faiss.text import printable

from .markdown import plain
from .state import MAX_RESULTS, Visit, bound, change

_PAPERS_THRESHOLD = 0.25
_MAX_FOLDERS = 3000


def sidebar(visit: Visit) -> None:
    search = visit.search
    by_example = not search.color
    if by_example and search.view != "compare":
        _methods(visit)
    if by_example:
        mode = "Threshold" if search.threshold else "Nearest"
        to_mode = bound("mode", mode, lambda new: change(threshold=_PAPERS_THRESHOLD * (new == "Threshold")))
        st.segmented_control("Return", ["Nearest", "Threshold"], required=True, width="stretch", **to_mode)
    if by_example and search.threshold:
        st.slider("Share of the largest distance", 0.01, 1.0, **bound("threshold", max(search.threshold, 0.01)))
        if len(visit.weights) > 1:
            labels = {"and": "AND: every method", "or": "OR: any method"}
            st.radio("Must pass", list(labels), format_func=labels.__getitem__, **bound("combine", search.combine))
    else:
        st.slider("Results", 1, MAX_RESULTS, **bound("k", search.k))
    if by_example and not search.threshold:
        st.toggle(
            "Re-rank by neighbours",
            help="Lifts results that resemble the other good results.",
            **bound("expand", search.expand),
        )
        st.toggle(
            "Exact search", help="Compares every image, without FAISS's shortlist.", **bound("exact", search.exact)
        )
    _folder_filter(visit)


def _methods(visit: Visit) -> None:
    def choose(names: list[str]) -> None:
        change(
            method=tuple(names), weight=tuple(visit.weights.get(name, 1.0) for name in names) if len(names) > 1 else ()
        )

    def weigh(name: str, weight: float) -> None:
        change(method=tuple(visit.weights), weight=tuple((visit.weights | {name: weight}).values()))

    first, *others = visit.weights
    st.selectbox(
        "Method", visit.methods, **bound("first", first, lambda name: choose([name, *(o for o in others if o != name)]))
    )
    st.caption(plain(visit.photos.method(first).summary))
    st.multiselect(
        "Combine with",
        [name for name in visit.methods if name != first],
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


def _folder_filter(visit: Visit) -> None:
    if len(visit.folders) < 2:
        return
    shallowest = sorted(visit.folders, key=lambda folder: (folder != visit.under, folder.count(os.sep)))[:_MAX_FOLDERS]
    above = os.path.dirname(visit.folders[0]).rstrip(os.sep) + os.sep
    # The URL cannot carry a name that is not UTF-8; such a folder is searched through its parent.
    folders = sorted(folder for folder in shallowest if printable(folder) == folder)
    st.selectbox(
        "Folder",
        folders,
        index=None,
        format_func=lambda folder: folder.removeprefix(above),
        placeholder="All folders",
        **bound(
            "folder", visit.under if visit.under in folders else None, lambda folder: change(under=folder or "", page=1)
        ),
    )
