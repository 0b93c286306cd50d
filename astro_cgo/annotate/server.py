"""The annotator's server. It listens on the loopback address, and answers only those who hold its token."""

import asyncio
import hashlib
import html
import os
import secrets
import socket
import tempfile
import threading
import webbrowser
from collections.abc import Callable
from importlib import resources
from pathlib import Path
from typing import Any

from aiohttp import web

from ..errors import InputError, OutputError
from ..labels.files import FORMATS, serialise
from .panes import STEPS, TILE, ZERO, Pane
from .store import Change, Conflict, Store

HOST = "127.0.0.1"
PORTS = range(20000, 32000)  # below those that systems hand to outgoing connections
MAX_REQUEST_BYTES = 2**25
MAX_LEVEL = 24  # of a tile, either way: past any zoom that the page offers
TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css"}


class Site:
    """What the server answers. Its handlers run one at a time, so changes never interleave."""

    def __init__(self, store: Store, panes: list[Pane], fwhm: float) -> None:
        self.store = store
        self.panes = panes
        self.fwhm = fwhm
        self.token = secrets.token_urlsafe(24)
        self._nonce = secrets.token_urlsafe(16)  # by which the content security policy knows the page's own script
        self.identity = hashlib.sha256(os.fsencode(store.path.resolve())).hexdigest()[:16]
        self.launcher: Path | None = None
        folder = resources.files(__package__) / "static"
        self._files = {file.name: file.read_text("utf-8") for file in folder.iterdir() if file.name.endswith((*TYPES,))}

    def application(self) -> web.Application:
        app = web.Application(middlewares=[self._guard], client_max_size=MAX_REQUEST_BYTES)
        app.on_response_prepare.append(self._add_headers)
        tile_numbers = (rf"{{{name}:-?\d{{1,7}}}}" for name in ("pane", "view", "level", "x", "y"))
        app.router.add_get("/", self._page)
        app.router.add_get("/static/{name}", self._file)
        app.router.add_get("/setup", self._setup)
        app.router.add_get("/items", self._items)
        app.router.add_post("/items", self._change)
        app.router.add_get("/tile/" + "/".join(tile_numbers), self._tile)
        app.router.add_get("/export/{suffix:json|reg|fits}", self._export)
        return app

    @web.middleware
    async def _guard(self, request: web.Request, handler: Callable[[web.Request], Any]) -> web.StreamResponse:
        offered = request.query.get("token", "").encode(errors="replace")
        if not secrets.compare_digest(offered, self.token.encode()):
            raise web.HTTPForbidden(text="Open the address that astro-cgo annotate printed, with its token.")
        try:
            return await handler(request)
        except OutputError as error:
            raise web.HTTPInsufficientStorage(text=str(error)) from error
        except (ValueError, TypeError, LookupError, OverflowError, RecursionError) as error:
            raise web.HTTPBadRequest(text=f"The request cannot be used: {error!a}") from error

    async def _add_headers(self, _: web.Request, response: web.StreamResponse) -> None:
        policy = f"default-src 'self'; script-src 'self' 'nonce-{self._nonce}'; img-src data:; frame-ancestors 'none'"
        response.headers.update({"Content-Security-Policy": policy, "Referrer-Policy": "no-referrer"})
        response.headers.update({"X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"})

    async def _page(self, _: web.Request) -> web.Response:
        self.remove_launcher()
        modules = ", ".join(f'"/static/{name}": "/static/{name}?token={self.token}"' for name in self._files)
        page = self._files["index.html"].format(token=self.token, nonce=self._nonce, modules=modules)
        return web.Response(text=page, content_type="text/html")

    async def _file(self, request: web.Request) -> web.Response:
        if (name := request.match_info["name"]) not in self._files:
            raise web.HTTPNotFound
        return web.Response(text=self._files[name], content_type=TYPES[Path(name).suffix])

    async def _setup(self, _: web.Request) -> web.Response:
        height, width = self.store.labels.shape
        setup = {
            "name": self.store.path.name,
            "identity": self.identity,
            "width": width,
            "height": height,
            "panes": [pane.describe() for pane in self.panes],
            "fwhm": self.fwhm,
            "tile": TILE,
            "code": (ZERO, STEPS),
        }
        return web.json_response(setup)

    async def _items(self, request: web.Request) -> web.Response:
        return web.json_response(self.store.changes_since(int(request.query.get("since", 0))))

    async def _change(self, request: web.Request) -> web.Response:
        since = int(request.query.get("since", 0))
        changes = [Change.from_json(one) for one in await request.json()]
        try:
            self.store.apply(changes)
        except Conflict:
            refused = tuple(change.key for change in changes)
            return web.json_response(self.store.changes_since(since, refused), status=web.HTTPConflict.status_code)
        return web.json_response(self.store.changes_since(since))

    async def _tile(self, request: web.Request) -> web.Response:
        pane, view, level, column, row = map(int, request.match_info.values())
        if abs(level) > MAX_LEVEL:
            raise web.HTTPNotFound
        return web.Response(body=self.panes[pane].tile(view, level, column, row))

    async def _export(self, request: web.Request) -> web.Response:
        file_format = FORMATS[f".{request.match_info['suffix']}"]
        return web.Response(body=serialise(self.store.labels, file_format, self.store.path.resolve().parent))

    def launch(self, url: str) -> None:
        """Open the page through a private file, since other users can read a browser's command line.

        It lies beside the labels, as a sandboxed browser does not see the temporary folder.
        """
        handle, name = tempfile.mkstemp(".html", "open-annotator-", self.store.path.resolve().parent)
        self.launcher = Path(name)
        with open(handle, "w") as file:
            file.write(f'<!doctype html><meta http-equiv="refresh" content="0; url={html.escape(url)}">')
        threading.Thread(target=webbrowser.open, args=[self.launcher.as_uri()], daemon=True).start()

    def remove_launcher(self) -> None:
        if self.launcher is not None:
            self.launcher.unlink(missing_ok=True)


def _listen(port: int | None, identity: str) -> socket.socket:
    """Take the same port for the same file if it is free, as the browser keeps unsent changes by port."""
    usual_port = PORTS[int(identity, 16) % len(PORTS)]
    try:
        return socket.create_server((HOST, usual_port if port is None else port))
    except (OSError, OverflowError) as error:
        if port is not None:
            raise InputError(f"cannot listen on port {port}: {getattr(error, 'strerror', None) or error}") from error
    return socket.create_server((HOST, 0))


def serve(store: Store, panes: list[Pane], fwhm: float, *, port: int | None = None, browser: bool = True) -> None:
    """Print the page's address, and serve it until the process is interrupted."""
    site = Site(store, panes, fwhm)

    async def run(listener: socket.socket) -> None:
        runner = web.AppRunner(site.application(), access_log=None, shutdown_timeout=0.5)
        await runner.setup()
        try:
            await web.SockSite(runner, listener).start()
            url = f"http://{HOST}:{listener.getsockname()[1]}/?token={site.token}"
            print(url, flush=True)
            if browser:
                site.launch(url)
            await asyncio.Event().wait()
        finally:
            site.remove_launcher()
            await runner.cleanup()

    with _listen(port, site.identity) as listener:
        asyncio.run(run(listener))
