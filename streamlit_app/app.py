"""One run of the page: read the URL, then show the view that it asks for."""

from collections.abc import Sequence

import streamlit as st

from cbir_faiss import CbirError, IndexNotFoundError
from cbir_faiss.web.routes import file_name
from cbir_faiss.web.site import Site

from . import activity, colors, controls, copies, detail, examples, folders, gallery, results, state, widgets
from .markdown import plain
from .state import NO_QUERY, Search, bound, change
from .visit import Gap, Visit

_ICON = (
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 24 24" fill="none" stroke="#1098ad" stroke-width="3">'
    '<circle cx="10" cy="10" r="7"/><path d="M15 15l7 7"/></svg>'
)
_NAME = "Image search"


def show(site: Site) -> None:
    # An emoji or a Material icon here would be fetched from another site.
    st.set_page_config(page_icon=_ICON, layout="wide")
    state.finish_choices()
    widgets.frame(state.read())
    try:
        _show(site)
    except CbirError as error:
        st.error(plain(error))


def _show(site: Site) -> None:
    (search, unsound), labels = state.parsed(), list(site.indexes())
    label = st.session_state["shown_index"] = search.index if search.index in labels else site.main
    if search.index not in ("", *labels):
        _entitle("No such index")
        _show_gaps([Gap(f"There is no index {search.index} here.", vars(Search(index=label)))])
        return
    if len(labels) > 1:
        st.sidebar.selectbox("Index", labels, **bound("index", label, state.go_to_index))
    try:
        count = len(photos := site.open(label))
    except IndexNotFoundError:
        photos, count = None, 0
    if photos is None or not count:
        _entitle("Welcome")
        activity.show(site, label, search)
        folders.welcome(site, label, photos)
        return

    visit = Visit(site, label, photos, search)
    gaps = [Gap(f"The value of `{name}` in this address makes no sense.", {}) for name in unsound] + [*visit.gaps()]
    if search.view == "folders" and site.shared:
        gaps.append(Gap("Folders can be managed only on the computer that serves this page.", {"view": ""}))
    _entitle(_title(visit), label)
    _navigation(visit)
    activity.show(site, label, search)
    examples.query_bar(visit)
    if search.view != "folders":
        with st.sidebar:
            controls.sidebar(visit)
    if gaps:
        _show_gaps(gaps)
    else:
        _view(visit)
        detail.show_if_opened(visit)


def _view(visit: Visit) -> None:
    search = visit.search
    if search.view == "folders":
        folders.show(visit.site, visit.label, visit.photos)
    elif search.view == "copies":
        copies.show(visit)
    elif search.color:
        colors.show(visit)
    elif search.has_query:
        examples.show(visit)
        results.show(visit)
    else:
        gallery.show(visit)


def _show_gaps(gaps: Sequence[Gap]) -> None:
    for gap in gaps:
        st.warning(plain(gap.message))
    without = {name: value for gap in gaps for name, value in gap.without.items()}
    st.button(f"Go on without {'it' if len(gaps) == 1 else 'them'}", on_click=change, kwargs=without)


def _entitle(*parts: str) -> None:
    st.set_page_config(" · ".join([*parts, _NAME]))


def _title(visit: Visit) -> str:
    search = visit.search
    if search.view in ("copies", "folders"):
        return search.view.capitalize()
    if search.color:
        return f"Colours {', '.join(wish.partition(':')[0] for wish in search.color)}"
    names = [*([visit.upload.name] if visit.upload else []), *map(file_name, visit.likes)]
    asked = [f"“{search.text}”"] * bool(search.text) + [f"Like {', '.join(names[:2])}"] * bool(names)
    return " ".join(asked) or "Gallery" + f", page {search.page}" * (search.page > 1)


def _navigation(visit: Visit) -> None:
    search = visit.search
    current = search.view if search.view in ("copies", "folders") else "colors" if search.color else ""
    current = "results" if not current and search.has_query else current
    views = {"": ("Gallery", "photo_library"), "colors": ("Colours", "palette"), "copies": ("Copies", "content_copy")}
    views |= {} if visit.site.shared else {"folders": ("Folders", "folder")}
    with st.container(horizontal=True, vertical_alignment="center", key="navigation"):
        st.markdown(f"#### {_NAME}", width="stretch", anchors=False)
        for view, (name, icon) in views.items():
            if view != "colors" or visit.has_palettes:
                st.button(
                    name,
                    icon=f":material/{icon}:",
                    type="secondary" if view == current else "tertiary",
                    on_click=colors.start if view == "colors" else change,
                    kwargs={} if view == "colors" else NO_QUERY | {"view": view},
                )
