"""Groups of copies. The page only shows them."""

from collections.abc import Hashable
from os.path import dirname

import streamlit as st
from rich.filesize import decimal

from cbir_faiss import Group
from cbir_faiss.collection.results import copy_rows
from cbir_faiss.progress import Progress, no_progress
from cbir_faiss.text import counted, printable

from . import widgets
from .state import MAX_RESULTS, bound, current_page
from .visit import Visit

_PER_PAGE = 12


def show(visit: Visit) -> None:
    if visit.site.jobs.queue:
        st.info("Copies are looked for once the work on the index has ended.")
        return
    bar, kept = st.container(horizontal=True, vertical_alignment="center"), st.session_state.setdefault("copies", {})
    with st.empty():
        groups = _current_groups(visit, kept, widgets.progress_bar())
        st.empty()
    with bar:
        widgets.csv_button(lambda: copy_rows(_current_groups(visit, kept, no_progress)), "copies.csv")
        st.toggle("Also separate shots", help="They are not copies.", **bound("similar", visit.search.similar))
        st.caption(f"{counted(len(groups), 'group')}, each with its best first. Nothing is deleted.", width="content")
    page, pages = current_page(visit.search, len(groups), _PER_PAGE)
    for number, group in enumerate(groups[(page - 1) * _PER_PAGE : page * _PER_PAGE]):
        tiles = [
            widgets.tile(
                visit.label,
                photo,
                # Copies often differ only in their folder.
                detail=f"{photo.width} × {photo.height}, {decimal(photo.size)}\n{printable(dirname(photo.path))}",
                rank=kind,
            )
            for photo, kind in zip(group[:MAX_RESULTS], group.kinds, strict=False)
        ]
        with st.container(border=True):
            st.caption(f"Why the first is best: {group.reason}" if group.spare else group.reason)
            widgets.grid(f"group_{number}", tiles, "open", ["search"], "whole")
    widgets.pager(page, pages)


def _current_groups(visit: Visit, kept: dict[Hashable, list[Group]], progress: Progress) -> list[Group]:
    """People delete files by this list, so it lasts only while the index and each listed file stay as they were."""
    photos = visit.photos
    key = visit.label, photos.revision, visit.search.similar, *visit.filters.items()
    groups = kept.get(key)
    listed = (pair for group in groups or () for pair in zip(group, group.kinds, strict=True))
    if groups is None or any(
        kind != "offline" and (not one.is_online or photos.is_edited(one)) for one, kind in listed
    ):
        groups = photos.duplicates(similar=visit.search.similar, progress=progress, **visit.filters)
        kept.clear()
        kept[key] = groups
    return groups
