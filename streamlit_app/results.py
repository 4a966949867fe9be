"""The results of one search, or of several methods side by side."""

import functools
import time
from collections.abc import Callable, Mapping

import streamlit as st

from cbir_faiss import Hits
from cbir_faiss.collection import Query
from cbir_faiss.collection.results import hit_rows
from cbir_faiss.text import counted

from . import examples, widgets
from .markdown import plain
from .state import MAX_RESULTS, Visit, bound, change

_FEEDBACK = ["search", "like", "unlike"]


def _search(visit: Visit, weights: Mapping[str, float], most: int | None) -> Hits:
    """`most` limits what a threshold returns."""
    search = visit.search
    query = Query(
        examples=visit.examples,
        unlike=visit.unlikes,
        crop=visit.crop,
        method=weights,
        k=most if search.threshold else search.k,
        exact=search.exact,
        threshold=search.threshold or None,
        combine=search.combine,
        expand=search.expand and not search.threshold,
        under=visit.under,
    )
    return visit.photos.search(query)


def timed(search: Callable[[], Hits]) -> tuple[Hits, str]:
    """The hits, and a line with their count and the time taken."""
    started = time.perf_counter()
    hits = search()
    line = f"{counted(hits.matches, 'result')} in {1000 * (time.perf_counter() - started):.1f} ms"
    return hits, line + (f"; the first {len(hits)} are shown" if hits.matches > len(hits) else "")


def show(visit: Visit) -> None:
    comparing = visit.search.view == "compare"
    bar = st.container(horizontal=True, vertical_alignment="center")
    with bar:
        to_view = bound(
            "layout", "Compare" if comparing else "Results", lambda new: change(view="compare" * (new == "Compare"))
        )
        st.segmented_control("View", ["Results", "Compare"], required=True, label_visibility="collapsed", **to_view)
        examples.crop_button(visit)
    if comparing:
        _compare(visit)
        return
    hits, line = timed(lambda: _search(visit, visit.weights, MAX_RESULTS))
    with bar:
        is_whole = hits.matches == len(hits)
        widgets.csv_button(lambda: hit_rows(hits if is_whole else _search(visit, visit.weights, None)), "results.csv")
        st.caption(line, width="content")
    if not hits:
        st.info("No photo matches. Raise the threshold, or search more folders.")
    widgets.grid("results", widgets.hit_tiles(visit.label, hits), "open", _FEEDBACK)


def _compare(visit: Visit) -> None:
    chosen = [name for name in dict.fromkeys(visit.search.compare) if name in visit.methods]
    names = (chosen or list(dict.fromkeys([*visit.weights, *visit.methods]))[:3])[:4]
    st.multiselect(
        "Methods to compare",
        visit.methods,
        max_selections=4,
        **bound("compared", names, lambda new: change(compare=tuple(new))),
    )
    for name, column in zip(names, st.columns(len(names), gap="large"), strict=True):
        with column:
            hits, line = timed(functools.partial(_search, visit, {name: 1.0}, MAX_RESULTS))
            with st.container(height=112, border=False, gap=None):
                st.markdown(f"**{plain(name)}**")
                st.caption(f"{plain(visit.photos.method(name).summary)}  \n{line}")
            widgets.grid(f"compare_{name}", widgets.hit_tiles(visit.label, hits), "open", _FEEDBACK, "small", name)
