"""Search by palette."""

import functools
import itertools

import streamlit as st

from cbir_faiss import Photo
from cbir_faiss.collection.results import hit_rows
from cbir_faiss.methods.wishes import parse

from . import results, widgets
from .state import NO_QUERY, bound, change, errors_kept
from .visit import Visit

_STARTER = ("#d2691e:50", "#008080:30")
_MOST = 6


def start() -> None:
    change(**NO_QUERY | {"color": st.session_state.get("last_colors", _STARTER), "view": ""})


def from_example(visit: Visit, example: bytes | Photo) -> None:
    with errors_kept():
        shares = visit.photos.palette(example, crop=visit.crop if [example] == visit.examples[:1] else None)
        ends = [round(end) for end in itertools.accumulate(shares.values(), initial=0.0)]  # so that they sum to 100
        whole = (end - start for start, end in itertools.pairwise(ends))
        _write([(color, share) for color, share in zip(shares, whole, strict=True) if share])


def _write(wishes: list[tuple[str, int]]) -> None:
    change(**NO_QUERY | {"view": "", "color": tuple(f"{color}:{share}" for color, share in wishes)})


def show(visit: Visit) -> None:
    search = visit.search
    wishes = [(color, max(1, int(share))) for color, share in parse(search.color)]
    st.session_state["last_colors"] = search.color

    def recolor(place: int, color: str) -> None:
        _write([*wishes[:place], (color, wishes[place][1]), *wishes[place + 1 :]])

    def reshare(place: int, color: str, share: int) -> None:
        """The other colours give way where the shares would pass 100."""
        others = wishes[:place] + wishes[place + 1 :]
        share = min(share, 100 - len(others))
        spare = sum(theirs - 1 for _, theirs in others)
        scale = min(1, (100 - share - len(others)) / max(spare, 1))
        others = [(other, 1 + int((theirs - 1) * scale)) for other, theirs in others]
        _write([*others[:place], (color, share), *others[place:]])

    free = 100 - sum(share for _, share in wishes)
    st.html(widgets.stripes(wishes))
    with st.container(horizontal=True):
        for place, (color, share) in enumerate(wishes):
            with st.container(horizontal=True, vertical_alignment="center", width=250, gap="xsmall", wrap=False):
                picked = bound(f"color_{place}", color, functools.partial(recolor, place))
                st.color_picker(f"Colour {place + 1}", label_visibility="collapsed", **picked)
                shared = bound(f"share_{place}", share, functools.partial(reshare, place, color))
                st.slider(f"`{color}`", 1, 100, format="%d%%", **shared)
                without = [*wishes[:place], *wishes[place + 1 :]]
                st.button(
                    "",
                    f"drop_{place}",
                    "Remove this colour",
                    _write,
                    (without,),
                    icon=":material/close:",
                    type="tertiary",
                )
    hits, line = results.timed(lambda: visit.photos.search(colors=search.color, k=search.k, **visit.filters))
    with st.container(horizontal=True, vertical_alignment="center"):
        added = (len(wishes), "#f0e6d2", 15)
        st.button("Add a colour", icon=":material/add:", disabled=len(wishes) >= _MOST, on_click=reshare, args=added)
        widgets.csv_button(lambda: hit_rows(hits), "results.csv")
        st.caption(line + (f". {free}% may be any colour." if free > 0 else ""), width="content")
    widgets.grid("results", widgets.hit_tiles(visit.label, hits), "open", ["search"])
