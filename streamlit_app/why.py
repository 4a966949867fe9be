"""Why this match: the total, then where the two pictures are alike, and in what."""

import html
from collections.abc import Iterable, Sequence

import numpy as np
import streamlit as st

from cbir_faiss import CbirError, Photo
from cbir_faiss.collection import Likeness
from cbir_faiss.methods.explanation import Explanation
from cbir_faiss.text import hex_color
from cbir_faiss.web.routes import file_name

from . import widgets
from .markdown import plain
from .visit import Visit

_LISTED = 8
_SIDES = ("Example", "Match")


def show(visit: Visit, photo: Photo, methods: list[str]) -> None:
    method = st.selectbox("As seen by", list(dict.fromkeys([*methods, *visit.methods])), format_func=visit.method_label)
    try:
        found = visit.photos.likeness(visit.examples, photo, method, crop=visit.crop)
    except CbirError as error:
        st.error(plain(error))
        return
    example = visit.examples[found.example]
    name = plain(file_name(example)) if isinstance(example, Photo) else "your upload"
    st.markdown(
        f"The distance from {name}{', the nearest example,' * (len(visit.examples) > 1)} is **{found.distance:.3f}**. "
        f"A typical photo of this index lies at {found.typical:.3f}."
    )
    if found.pictures:
        for side, column in enumerate(st.columns(2)):
            with column:
                source, support = widgets.data_url(found.pictures[side]), found.support[side].tolist()
                widgets.picture(source, _SIDES[side], f"why_{side}", "medium", support=support)
        st.caption(
            "The example, then the match. Hiding a bright part would push them apart most; dim parts matter least."
        )
    _what(found)
    if found.by_color:
        with st.expander("Colour by colour"):
            _by_color(found.by_color)


def _what(found: Likeness) -> None:
    if found.aspects:
        rows = (
            [html.escape(name), f"{own:.3f}", f"{typical:.3f}", _closeness(own, typical)]
            for name, (own, typical) in found.aspects.items()
        )
        st.html(_table(["What is compared", "Distance", "Typical", "How much closer"], rows))
    if found.shared_colors:
        total = sum(share for _, share in found.shared_colors)
        st.markdown(f"**The colours that they share** cover {total:.0%} of each picture.")
        st.html(widgets.stripes((color, 100 * share) for color, share in found.shared_colors))


def _closeness(own: float, typical: float) -> str:
    return f'<meter value="{1 - own / typical}"></meter> {1 - own / typical:.0%}' if own < typical else "no closer"


def _by_color(explanation: Explanation) -> None:
    for side, column in enumerate(st.columns(2)):
        with column:
            st.markdown(f"**{_SIDES[side]}**, in the method's colours, and its histogram")
            with st.container(height=240, border=False, horizontal_alignment="center"):
                picture = explanation.quantized[side]
                width = max(1, min(420, 235 * picture.shape[1] // picture.shape[0]))
                st.image(picture, width=width, output_format="PNG")
            st.html(_histogram(explanation, side))
    st.markdown("**The colours that set them apart most**")
    st.html(_differences(explanation))
    st.caption("The last column is the distance that this colour alone would add.")


def _table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """The cells are HTML."""
    lines = ["".join(f"<th>{html.escape(head)}</th>" for head in heads)]
    lines += ["".join(f"<td>{cell}</td>" for cell in row) for row in rows]
    return f'<table class="contributions">{"".join(f"<tr>{line}</tr>" for line in lines)}</table>'


def _histogram(explanation: Explanation, side: int) -> str:
    """The commonest colours in the same order and scale for both pictures, so that the two can be compared."""
    order = np.argsort(-explanation.shares.sum(axis=0), kind="stable")[:40]
    bars = (
        f'<div title="{share:.1%}" style="flex: 1; height: {share / explanation.shares.max():.1%}; '
        f'background: {hex_color(color)}; box-shadow: inset 0 0 0 1px #8884"></div>'
        for share, color in zip(explanation.shares[side, order], explanation.colors[order], strict=True)
    )
    return f'<div class="histogram">{"".join(bars)}</div>'


def _differences(explanation: Explanation) -> str:
    spreads = explanation.spreads
    heads = ["Colour", "Share: example → match", *([] if spreads is None else [explanation.spread_name or ""]), "Adds"]
    rows = []
    for number, color in enumerate(explanation.colors[:_LISTED]):
        adds = explanation.contributions[number]
        cells = [
            '<div style="width: 3rem; height: 1.2rem; border: 1px solid #8886; border-radius: 4px; background: '
            f'{hex_color(color)}"></div>',
            "{:.1%} → {:.1%}".format(*explanation.shares[:, number]),
            *([] if spreads is None else ["{:.2f} → {:.2f}".format(*spreads[:, number])]),
            f'<meter value="{adds}" max="{explanation.contributions[0]}"></meter> {adds:.3f}',
        ]
        rows.append(cells)
    return _table(heads, rows)
