"""The results of one search, or of several methods side by side."""

import io
import time
from collections.abc import Mapping, Sequence

import streamlit as st

from cbir_faiss import Hit
from cbir_faiss.text import counted, write_csv

from . import examples, widgets
from .state import MAX_RESULTS, Visit, bound, change

_FEEDBACK = ["search", "like", "unlike"]


def _find(visit: Visit, weights: Mapping[str, float]) -> tuple[list[Hit], str]:
    """The hits, and a line with their count and the time taken."""
    search, started = visit.search, time.perf_counter()
    hits = visit.photos.search(
        visit.examples,
        weights,
        None if search.threshold else search.k,
        exact=search.exact,
        threshold=search.threshold or None,
        combine=search.combine,
        unlike=visit.unlikes,
        crop=visit.crop,
        under=visit.under,
        expand=search.expand and not search.threshold,
    )
    return hits, count_line(hits, started)


def count_line(hits: Sequence[Hit], started: float) -> str:
    line = f"{counted(len(hits), 'result')} in {1000 * (time.perf_counter() - started):.1f} ms"
    return line + (f"; the first {MAX_RESULTS} are shown" if len(hits) > MAX_RESULTS else "")


def as_csv(hits: Sequence[Hit]) -> bytes:
    names = list(hits[0].distances) if hits else []
    rows = [[rank, hit.path, hit.distance, *hit.distances.values()] for rank, hit in enumerate(hits, 1)]
    write_csv(file := io.BytesIO(), [["rank", "path", "distance", *names], *rows])
    return file.getvalue()


def csv_button(hits: Sequence[Hit]) -> None:
    st.download_button(
        "CSV", lambda: as_csv(hits), "results.csv", "text/csv", icon=":material/download:", on_click="ignore"
    )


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
    hits, line = _find(visit, visit.weights)
    with bar:
        csv_button(hits)
        st.caption(line, width="content")
    if not hits:
        st.info("No photo matches. Raise the threshold, or search more folders.")
    widgets.grid("results", widgets.hit_tiles(visit.label, hits[:MAX_RESULTS]), "open", _FEEDBACK)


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
            hits, line = _find(visit, {name: 1.0})
            with st.container(height=112, border=False, gap=None):
                st.markdown(f"**{widgets.plain(name)}**")
                st.caption(f"{widgets.plain(visit.photos.method(name).summary)}  \n{line}")
            widgets.grid(
                f"compare_{name}", widgets.hit_tiles(visit.label, hits[:MAX_RESULTS]), "open", _FEEDBACK, "small", name
            )
