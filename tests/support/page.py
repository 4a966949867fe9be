"""The page under Streamlit's AppTest."""

from streamlit.testing.v1 import AppTest

from cbir_faiss.web.site import Site


def _script(site):
    from unittest import mock

    import streamlit as st
    from cbir_faiss.page import app, widgets

    # AppTest cannot look inside browser components, so the grids' tiles are noted.
    st.session_state["grids"], real = {}, widgets.grid

    def grid(key, tiles, *rest):
        st.session_state["grids"][key] = [int(tile["id"].partition(".")[0]) for tile in tiles]
        real(key, tiles, *rest)

    site.jobs.wait()
    with mock.patch.object(widgets, "grid", grid):
        app.show(site)


def page_for(index, /, shared=False, **url):
    page = AppTest.from_function(_script, args=(Site(str(index), shared),), default_timeout=120)
    page.query_params.update(
        {key: [str(one) for one in value] if isinstance(value, list) else str(value) for key, value in url.items()}
    )
    return page
