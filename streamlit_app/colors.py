"""Search by palette."""

import functools
import time

import streamlit as st

from cbir_faiss import CbirError, Photo
from cbir_faiss.methods.palette.wishes import parse

from . import results, widgets
from .state import NO_QUERY, Visit, bound, change

_STARTER = ("#d2691e:50", "#008080:30")
_MOST = 6


def start() -> None:
    change(**NO_QUERY | {"color": _STARTER, "view": ""})


def from_example(visit: Visit, example: bytes | Photo) -> None:
    shares = visit.photos.palette(example, crop=visit.crop if [example] == visit.examples else None)
    change(**NO_QUERY | {"view": ""})
    _write([(color, int(share)) for color, share in shares.items() if share >= 1])


def _write(wishes: list[tuple[str, int]]) -> None:
    change(color=tuple(f"{color}:{share}" for color, share in wishes))


def show(visit: Visit) -> None:
    try:
        wishes = [(color, max(1, int(share))) for color, share in parse(visit.search.color)]
    except CbirError as error:
        st.error(widgets.plain(error))
        return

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
    stripes = "".join(f'<div style="width: {share}%; background: {color}"></div>' for color, share in wishes)
    st.html(
        '<div style="display: flex; height: 2.2rem; border: 1px solid #8886; border-radius: 8px; overflow: '
        f'hidden">{stripes}</div>'
    )
    with st.container(horizontal=True):
        for place, (color, share) in enumerate(wishes):
            with st.container(horizontal=True, vertical_alignment="center", width=250, gap="xsmall", wrap=False):
                picked = bound(f"color_{place}", color, functools.partial(recolor, place))
                st.color_picker(f"Colour {place + 1}", label_visibility="collapsed", **picked)
                shared = bound(f"share_{place}", share, functools.partial(reshare, place, color))
                st.slider(f"Share {place + 1}", 1, 100, format="%d%%", label_visibility="collapsed", **shared)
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
    started = time.perf_counter()
    hits = visit.photos.search(colors=visit.search.color, k=visit.search.k, under=visit.under)
    line = results.count_line(hits, started)
    with st.container(horizontal=True, vertical_alignment="center"):
        added = (len(wishes), "#f0e6d2", 15)
        st.button("Add a colour", icon=":material/add:", disabled=len(wishes) >= _MOST, on_click=reshare, args=added)
        results.csv_button(hits)
        st.caption(line + (f". {free}% may be any colour." if free > 0 else ""), width="content")
    widgets.grid("results", widgets.hit_tiles(visit.label, hits), "open", ["search"])
