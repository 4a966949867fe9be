"""One run of the page: read the URL, then show the view that it asks for."""

import streamlit as st

from cbir_faiss import CbirError, IndexNotFoundError
from cbir_faiss.web.site import Site

from . import colors, controls, copies, detail, examples, folders, gallery, results, state, widgets
from .markdown import plain
from .state import NO_QUERY, Visit, bound, change

_ICON = (
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 24 24" fill="none" stroke="#1098ad" stroke-width="3">'
    '<circle cx="10" cy="10" r="7"/><path d="M15 15l7 7"/></svg>'
)


def show(site: Site) -> None:
    # An emoji or a Material icon here would be fetched from another site.
    st.set_page_config("Image search", _ICON, layout="wide")
    widgets.page_style()
    try:
        _show(site)
    except CbirError as error:
        st.error(plain(error))


def _show(site: Site) -> None:
    search, labels = state.read(), list(site.indexes())
    label = search.index if search.index in labels else site.main
    if len(labels) > 1:
        st.sidebar.selectbox(
            "Index", labels, **bound("index", label, lambda new: st.query_params.from_dict({"index": new}))
        )
    folders.show_notices()
    try:
        is_empty = not len(photos := site.open(label))
    except IndexNotFoundError:
        is_empty = True
    if is_empty:
        _welcome(site, label)
        return

    visit = Visit(site, label, photos, search)
    view = _navigation(visit)
    if view == "folders":
        folders.show(site, label, photos.roots)
        return
    if view != "copies":
        with st.sidebar:
            controls.sidebar(visit)
    if view == "copies":
        copies.show(visit)
    elif search.color:
        colors.show(visit)
    elif visit.examples:
        chosen, another = st.columns([3, 2], gap="medium")
        with chosen:
            examples.show(visit)
        with another:
            examples.uploader()
            if visit.has_palettes:
                own = (visit, visit.examples[0])
                st.button(
                    "Use this photo's palette",
                    icon=":material/palette:",
                    type="tertiary",
                    on_click=colors.from_example,
                    args=own,
                )
        results.show(visit)
    else:
        examples.uploader()
        if search.like or search.upload:
            st.info("That example is no longer here. Upload it again, or pick a photo.")
        gallery.show(visit)
    detail.show_if_opened(visit)


def _navigation(visit: Visit) -> str:
    views = {"": ("Gallery", ":material/photo_library:"), "copies": ("Copies", ":material/content_copy:")}
    if not visit.site.shared:
        views["folders"] = ("Folders", ":material/folder:")
    current = visit.search.view if visit.search.view in views else ""
    with st.container(horizontal=True, vertical_alignment="center", key="navigation"):
        st.markdown("#### Image search", width="stretch", anchors=False)
        for view, (name, icon) in views.items():
            here = view == current and not (visit.examples or visit.search.color)
            st.button(
                name,
                icon=icon,
                type="secondary" if here else "tertiary",
                on_click=change,
                kwargs=NO_QUERY | {"view": view},
            )
            if view == "" and visit.has_palettes:
                st.button(
                    "Colours",
                    icon=":material/palette:",
                    type="secondary" if visit.search.color else "tertiary",
                    on_click=colors.start,
                )
    return current


def _welcome(site: Site, label: str) -> None:
    with st.container(width=640):
        st.title("Image search", anchor=False)
        if site.shared:
            st.write("This index has no photos yet.")
        else:
            st.write("Find photos that look like an example. Start with a folder of your own, or with a drawn gallery.")
            folders.show(site, label, [])
    _await_photos(site, label)


@st.fragment(run_every=3)
def _await_photos(site: Site, label: str) -> None:
    try:
        if len(site.open(label)):
            st.rerun()
    except IndexNotFoundError:
        pass
