"""Runs the page with safe settings, whatever the user's own Streamlit configuration says."""

import contextlib
import errno
import ipaddress
import logging
import os
import secrets
import socket
import threading
import webbrowser
from collections.abc import AsyncIterator, Callable, Sequence
from urllib.parse import quote

import uvicorn
from starlette.routing import Mount, Router
from starlette.types import ASGIApp

from cbir_faiss import CbirError, ImageIndex, IndexNotFoundError
from cbir_faiss.sources.files import require_source
from cbir_faiss.web.api import PREFIX, api
from cbir_faiss.web.guard import Guard
from cbir_faiss.web.routes import photo_route, upload_route
from cbir_faiss.web.site import Site
from cbir_faiss.web.uploads import MAX_UPLOAD_MB

_PARTING_SECONDS = 5
_PORTS = range(8501, 8601)
_OPTIONS = {
    "browser.gatherUsageStats": False,
    "client.showErrorDetails": "none",
    "client.showErrorLinks": False,
    "client.toolbarMode": "viewer",
    "global.developmentMode": False,
    "logger.level": "error",
    "runner.postScriptGC": False,  # a full collection after each click costs more than the search
    "server.baseUrlPath": "",
    "server.enableAgentApi": False,
    "server.enableStaticServing": False,
    "server.enableXsrfProtection": True,
    "server.fileWatcherType": "none",
    "server.headless": True,
    "server.maxUploadSize": MAX_UPLOAD_MB,
    "theme.light.primaryColor": "#0b7285",
    "theme.dark.primaryColor": "#1098ad",
}

_log = logging.getLogger(__name__)


def listen(host: str, port: int | None) -> socket.socket:
    """A socket on `port`, or on the first free one of the usual ports."""
    for candidate in _PORTS if port is None else [port]:
        try:
            listener = socket.create_server(
                (host, candidate), family=socket.AF_INET6 if ":" in host else socket.AF_INET
            )
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each answer's body waits 40 ms
            return listener
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise CbirError(f"Cannot listen on {host}: {error.strerror}. Check --host and --port.") from error
    raise CbirError(f"Port {candidate} is in use. Choose another with --port.")


def run(
    listener: socket.socket,
    host: str,
    index: str,
    folders: Sequence[str],
    show: Callable[[Site], None] | None,
    *,
    open_browser: bool,
) -> None:
    """Serve until interrupted, and index `folders` meanwhile. `show` draws the page, if there is to be one."""
    bound, port = listener.getsockname()[:2]
    address = ipaddress.ip_address(bound)
    site = Site(index, shared=not address.is_loopback)
    for folder in folders:
        require_source(folder)
    try:
        (ImageIndex.create(site.directory, exist_ok=True) if folders else ImageIndex.open(site.directory)).close()
    except IndexNotFoundError:
        if site.shared or not show:  # nobody could create it from the page
            raise
    token = os.environ.get("CBIR_TOKEN") or (secrets.token_urlsafe(16) if site.shared else None)
    # On the network a machine has names that it does not know, and the token does the guarding.
    hosts = None if site.shared else {"localhost", "127.0.0.1", "::1", host.lower(), bound}
    shown_host = "localhost" if address.is_unspecified else f"[{host}]" if ":" in host else host
    url = f"http://{shown_host}:{port}/" + (f"?token={quote(token)}" if token else "")

    @contextlib.asynccontextmanager
    async def lifespan(app: object) -> AsyncIterator[None]:
        if show:
            _log.info("The search page is at %s (Ctrl-C stops it).", url)
        else:
            _log.info(
                "The API is at http://%s:%d%s%s", shown_host, port, PREFIX, f" with the token {token}" * bool(token)
            )
        if folders:
            site.index_folders(site.main, folders)
        threading.Thread(target=_warm_up, args=(site,), daemon=True).start()
        if open_browser and show:
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
        yield
        site.jobs.stop()
        site.jobs.wait(_PARTING_SECONDS)  # an index survives a kill, so a long step need not be waited for

    routes = [Mount(PREFIX, api(lambda: site.open(site.main), MAX_UPLOAD_MB * 2**20))]
    app: ASGIApp = Router(routes, lifespan=lifespan)
    if show:
        import streamlit as st
        from streamlit.web import bootstrap

        def page() -> None:
            show(site)

        app = st.App(page, routes=[*routes, photo_route(site), upload_route(site)], lifespan=lifespan)
        bootstrap.load_config_options(
            _OPTIONS | {"server.address": bound, "server.port": port, "server.allowedHosts": sorted(hosts or ["*"])}
        )
    guarded = Guard(app, hosts, token, port)
    config = uvicorn.Config(
        guarded, log_level="error", access_log=False, proxy_headers=False, timeout_graceful_shutdown=2
    )
    with contextlib.suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([listener])


def _warm_up(site: Site) -> None:
    """Load the kernels and the FAISS index while the visitor is still looking at the gallery."""
    with contextlib.suppress(CbirError):
        photos = site.open(site.main)
        for photo in photos.photos(limit=1):
            photos.search(photo)
            photos.search(photos.picture(photo))
            photos.search(colors=photos.palette(photo))
            photos.match(photos.picture(photo))
