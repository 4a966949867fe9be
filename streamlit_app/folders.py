"""An index's folders and unread files, and changes to them. Only visitors on this machine get these."""

import functools

import streamlit as st

from cbir_faiss import ImageIndex, InvalidInputError
from cbir_faiss.collection import RootState
from cbir_faiss.demo import INDEX_NAME as DEMO
from cbir_faiss.demo import prepare_demo
from cbir_faiss.progress import Progress
from cbir_faiss.spelling import typed_path
from cbir_faiss.text import counted, printable
from cbir_faiss.web.site import Site

from . import state, widgets
from .markdown import plain

_PER_PAGE = 20


def welcome(site: Site, label: str, photos: ImageIndex | None) -> None:
    with st.container(width=640):
        st.title("Image search", anchor=False)
        if site.shared:
            st.write("This index has no photos yet.")
        else:
            st.write("Find photos that look like an example. Start with a folder of your own, or with a drawn gallery.")
            show(site, label, photos)


def show(site: Site, label: str, photos: ImageIndex | None) -> None:
    roots = [] if photos is None else photos.root_states()
    with st.form("index_folder", border=False):
        st.text_input("Folder of photos on this computer", placeholder="~/Pictures", key="new_folder")
        with st.container(horizontal=True):
            add = functools.partial(_add, site, label)
            st.form_submit_button("Index this folder", on_click=add, type="primary", icon=":material/add:")
            if roots:
                refresh = functools.partial(site.index_folders, label, [])
                st.form_submit_button("Refresh all folders", on_click=refresh, icon=":material/refresh:")
            if label != DEMO:
                st.form_submit_button("Open the demo", on_click=_open_demo, args=(site,), icon=":material/palette:")
    st.caption(
        f"It goes into the index **{plain(site.home_for_photos(label))}**. "
        "Your photos are only read, never changed, and nothing leaves this computer."
    )
    if photos is not None:
        page, pages = state.current_page(state.read(), len(roots), _PER_PAGE)
        for root in roots[(page - 1) * _PER_PAGE : page * _PER_PAGE]:
            _folder(site, label, photos, root)
        widgets.pager(page, pages)
        _unread(photos)


def _add(site: Site, label: str) -> None:
    with state.errors_kept():
        site.index_folders(home := site.home_for_photos(label), [_typed("new_folder")])
        if home != label:
            state.go_to_index(home, "folders")


def _typed(key: str) -> str:
    if not (path := typed_path(st.session_state.get(key, ""))):
        raise InvalidInputError("Type the path of a folder first.")
    return path


def _open_demo(site: Site) -> None:
    def draw(progress: Progress) -> list[str]:
        prepare_demo(progress)
        return ["It is ready."]

    site.announce(DEMO)
    site.jobs.start("Drawing the demo", draw)
    state.go_to_index(DEMO)


def _folder(site: Site, label: str, photos: ImageIndex, root: RootState) -> None:
    path, key = root.path, root.path.encode(errors="surrogateescape").hex()

    def remove() -> None:
        site.jobs.start(f"Removing {path}", lambda _: [f"The index forgot {counted(photos.remove(path), 'photo')}."])

    def relocate() -> None:
        with state.errors_kept():
            new = _typed(f"place_{key}")
            site.jobs.start(f"Relocating {path}", lambda _: [f"{counted(photos.relocate(path, new), 'photo')} moved."])

    notes = [
        counted(root.photos, "photo"),
        *[":orange-badge[unfinished]"] * root.is_unfinished,
        *[":red-badge[offline]"] * root.is_offline,
    ]
    with st.container(border=True, horizontal=True, vertical_alignment="center"):
        with st.container(gap=None):
            st.text(printable(path))
            st.caption(" ".join(notes))
        st.button("Refresh", f"refresh_{key}", on_click=site.index_folders, args=(label, [path]))
        with st.popover("Relocate"), st.form(f"relocate_{key}", border=False):
            st.text_input("Where the folder is now", key=f"place_{key}")
            st.form_submit_button("Follow it there", on_click=relocate)
        with st.popover("Remove"):
            st.write("The index forgets this folder. Your files stay as they are.")
            st.button("Remove from the index", f"remove_{key}", on_click=remove, type="primary")


def _unread(photos: ImageIndex) -> None:
    if rows := [(printable(failure.path), printable(failure.reason)) for failure in photos.failures()]:
        st.markdown(f"**{counted(len(rows), 'file')} could not be read**")
        st.dataframe(dict(zip(("File", "Reason"), zip(*rows, strict=True), strict=True)), hide_index=True)
