"""Why this match: whatever the method says about its colours."""

import html

import numpy as np
import streamlit as st

from cbir_faiss import CbirError, Photo
from cbir_faiss.methods.explanation import Explanation

from .markdown import plain
from .state import Visit

_LISTED = 8
_SIDES = ("Example", "Match")


def show(visit: Visit, photo: Photo, methods: list[str]) -> None:
    method = st.selectbox("As seen by", list(dict.fromkeys([*methods, *visit.methods])))
    st.caption(plain(visit.photos.method(method).summary))
    try:
        explanation = visit.photos.explain(visit.examples[0], photo, method, crop=visit.crop)
    except CbirError as error:
        st.error(plain(error))
        return
    if explanation is None:
        st.info("This method does not sort pixels into colours, so it has no breakdown. Choose another above.")
        return
    for side, column in enumerate(st.columns(2)):
        with column:
            st.markdown(f"**{_SIDES[side]}**, in the method's colours, and its histogram")
            with st.container(height=240, border=False, horizontal_alignment="center"):
                picture = explanation.quantized[side]
                st.image(
                    picture, width=max(1, min(420, 235 * picture.shape[1] // picture.shape[0])), output_format="PNG"
                )
            st.html(_histogram(explanation, side))
    st.markdown("**The colours that set them apart most**")
    st.html(_table(explanation))
    rest = f" Texture and layout alone would give {explanation.uncolored:.3f}." if explanation.uncolored > 1e-4 else ""
    st.caption(f"The last column is the distance that this colour alone would add.{rest}")


def _css(color: np.ndarray) -> str:
    return f"#{color.tobytes().hex()}"


def _histogram(explanation: Explanation, side: int) -> str:
    """The commonest colours in the same order and scale for both pictures, so that the two can be compared."""
    order = np.argsort(-explanation.shares.sum(axis=0), kind="stable")[:40]
    bars = (
        f'<div title="{share:.1%}" style="flex: 1; height: {share / explanation.shares.max():.1%}; '
        f'background: {_css(color)}; box-shadow: inset 0 0 0 1px #8884"></div>'
        for share, color in zip(explanation.shares[side, order], explanation.colors[order], strict=True)
    )
    return f'<div class="histogram">{"".join(bars)}</div>'


def _table(explanation: Explanation) -> str:
    spreads = explanation.spreads
    heads = ["Colour", "Share: example → match", *([] if spreads is None else [explanation.spread_name or ""]), "Adds"]
    rows = ["".join(f"<th>{html.escape(head)}</th>" for head in heads)]
    for number, color in enumerate(explanation.colors[:_LISTED]):
        adds = explanation.contributions[number]
        cells = [
            '<div style="width: 3rem; height: 1.2rem; border: 1px solid #8886; border-radius: 4px; background: '
            f'{_css(color)}"></div>',
            "{:.1%} → {:.1%}".format(*explanation.shares[:, number]),
            *([] if spreads is None else ["{:.2f} → {:.2f}".format(*spreads[:, number])]),
            f'<meter value="{adds}" max="{explanation.contributions[0]}"></meter> {adds:.3f}',
        ]
        rows.append("".join(f"<td>{cell}</td>" for cell in cells))
    return f'<table class="contributions">{"".join(f"<tr>{row}</tr>" for row in rows)}</table>'
