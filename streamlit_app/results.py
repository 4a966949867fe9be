"""The results of one search, or of several methods side by side."""

import dataclasses
import functools
import math
import time
from collections.abc import Callable, Mapping
from typing import Any

import streamlit as st

from cbir_faiss import Hits
from cbir_faiss.collection import Query
from cbir_faiss.collection.results import hit_rows
from cbir_faiss.text import counted

from . import originals, widgets
from .markdown import plain
from .state import MAX_RESULTS, bound, change
from .visit import NO_METHODS, Visit

_FEEDBACK = ["search", "like", "unlike"]
_MOST_COMPARED = 4


def _search(visit: Visit, weights: Mapping[str, float], most: int | None, **changes: Any) -> Hits:
    """`most` limits what a threshold returns."""
    search = dataclasses.replace(visit.search, **changes)
    query = Query(
        examples=visit.examples,
        unlike=visit.unlikes,
        text=search.text or None,
        method=weights if visit.examples else None,
        k=most if search.threshold else search.k,
        exact=search.exact,
        threshold=search.threshold or None,
        combine=search.combine,
        expand=search.expand and not search.threshold,
        **visit.filters,
    )
    return visit.photos.search(query, crop=visit.crop)


def starting_threshold(visit: Visit) -> float | None:
    """One that passes about as many photos as were on show. Without an example, there is nothing to go by."""
    if not (visit.examples and (hits := _search(visit, visit.weights, visit.search.k, threshold=1.0))):
        return None
    shares = [distance / hits.limits[name] for name, distance in hits[-1].distances.items()]
    return min(1.0, math.floor(100 * (max if visit.search.combine == "and" else min)(shares) + 1) / 100)


def timed(search: Callable[[], Hits]) -> tuple[Hits, str]:
    """The hits, and a line with their count and the time taken."""
    started = time.perf_counter()
    hits = search()
    line = f"{counted(hits.matches, 'result')} in {1000 * (time.perf_counter() - started):.1f} ms"
    return hits, line + (f"; the first {len(hits)} are shown" if hits.matches > len(hits) else "")


def show(visit: Visit) -> None:
    comparing = visit.search.view == "compare" and bool(visit.examples)
    with st.container(key="found"):
        originals.show(visit)
    bar = st.container(horizontal=True, vertical_alignment="center", key="tools")
    if visit.examples:
        layout = bound(
            "layout", "Compare" if comparing else "Results", lambda new: change(view="compare" * (new == "Compare"))
        )
        bar.segmented_control("View", ["Results", "Compare"], required=True, label_visibility="collapsed", **layout)
    if comparing:
        _compare(visit)
        return
    hits, line = timed(lambda: _search(visit, visit.weights, MAX_RESULTS))
    with bar:
        widgets.csv_button(lambda: hit_rows(_search(visit, visit.weights, None)), "results.csv")
        st.caption(f"{line}. A smaller number is a closer match.", width="content")
    if not hits:
        remedies = ["raise the threshold"] * bool(hits.limits) + ["loosen the filters"] * bool(visit.filters)
        st.info(f"No photo matches. {' or '.join(remedies or ['index more photos']).capitalize()}.")
    widgets.grid("results", widgets.hit_tiles(visit.label, hits), "open", _FEEDBACK)


def _compare(visit: Visit) -> None:
    chosen = visit.search.compare or list(dict.fromkeys([*visit.weights, *visit.methods]))[:3]
    names = [name for name in dict.fromkeys(chosen) if name != NO_METHODS][:_MOST_COMPARED]
    st.multiselect(
        "Methods to compare",
        visit.methods,
        format_func=visit.method_label,
        max_selections=_MOST_COMPARED,
        **bound("compared", names, lambda new: change(compare=tuple(new) or (NO_METHODS,))),
    )
    if not names:
        st.info("Choose the methods to compare.")
        return
    for name, column in zip(names, st.columns(len(names), gap="medium"), strict=True):
        with column:
            hits, line = timed(functools.partial(_search, visit, {name: 1.0}, MAX_RESULTS))
            with st.container(height=132, border=False, gap=None):
                st.markdown(f"**{plain(visit.method_label(name))}**")
                st.caption(f"{plain(visit.photos.method(name).summary)}  \n{line}")
            widgets.grid(f"compare_{name}", widgets.hit_tiles(visit.label, hits), "open", _FEEDBACK, "small", name)
