"""On every view: what is being done to the index, and a watch that keeps the view as new as the index."""

from collections.abc import Hashable

import streamlit as st

from cbir_faiss import CbirError
from cbir_faiss.text import progress_line
from cbir_faiss.web.jobs import Job
from cbir_faiss.web.site import Site

from .markdown import plain
from .state import Search

_BUSY_SECONDS, _IDLE_SECONDS = 1, 3
_LINES = 6


def show(site: Site, label: str, search: Search) -> None:
    is_busy, last = bool(site.jobs.queue), site.jobs.last
    # Results that were put in another order every few seconds could not be clicked.
    follows = not (is_busy and search.has_query)
    seen = is_busy, last, follows and _revision(site, label)

    @st.fragment(run_every=_BUSY_SECONDS if is_busy else _IDLE_SECONDS)
    def watch() -> None:
        queue = site.jobs.queue
        if (bool(queue), site.jobs.last, follows and _revision(site, label)) != seen:
            st.rerun()
        if queue:
            _progress(site, queue[0], len(queue) - 1)

    with st.container(key="activity"):
        watch()
        if error := st.session_state.pop("error", None):
            st.error(plain(error))
        if _is_news(last, search) and last and not (is_busy or site.shared):
            more = [f"… and {len(last.said) - _LINES:,} more."] * (len(last.said) > _LINES)
            lines = [f"{last.title}: {last.said[0]}", *last.said[1:_LINES], *more]
            (st.error if last.has_failed else st.info)("  \n".join(map(plain, lines)))


def _progress(site: Site, job: Job, waiting: int) -> None:
    stage, done, total = job.step
    step = "Stopping" if job.is_stopping else progress_line(stage, done, total)
    line = f"{'Indexing' if site.shared else job.title} — {step}" + f" ({waiting} more waiting)" * bool(waiting)
    with st.container(horizontal=True, vertical_alignment="center", wrap=False, key="progress"):
        st.progress(min(done / total, 1.0) if total else 0.0, plain(line))
        if not site.shared:
            st.button("Stop", icon=":material/stop:", on_click=site.jobs.stop)


def _is_news(last: Job | None, search: Search) -> bool:
    """An outcome stands on the view during which it came, and among the folders until the next one."""
    if st.session_state.setdefault("outcome", (last, None))[0] is not last:
        st.session_state["outcome"] = last, search
    return search.view == "folders" or st.session_state["outcome"][1] == search


def _revision(site: Site, label: str) -> Hashable:
    try:
        return site.open(label).revision
    except CbirError:
        return None
