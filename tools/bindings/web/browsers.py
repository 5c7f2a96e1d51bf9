"""Debian's browsers and a server for them, all on loopback. The tests and bench.py use them."""

import contextlib
import functools
import http.server
import os
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from playwright.sync_api import Browser, Playwright

ROOT = Path(__file__).parents[3]
BUILT = ROOT / "build-web"
DOWNLOADS = BUILT / "downloads"
BROWSERS = ["chromium", "firefox"]
ISOLATION = {"Cross-Origin-Opener-Policy": "same-origin", "Cross-Origin-Embedder-Policy": "require-corp"}
QUIET_FIREFOX: dict[str, str | float | bool] = {
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "dom.push.connection.enabled": False,
    "media.gmp-manager.updateEnabled": False,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
}


def launch(playwright: Playwright, name: str) -> Browser:
    """No name resolves in it, so that the browser's own services reach nothing."""
    if name == "chromium":
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        return playwright.chromium.launch(executable_path="/usr/bin/chromium", args=[only_loopback])
    # This channel speaks WebDriver BiDi to a Firefox without Playwright's patches.
    return playwright.firefox.launch(
        channel="moz-firefox",
        executable_path="/usr/bin/firefox-esr",
        downloads_path=DOWNLOADS,
        firefox_user_prefs=QUIET_FIREFOX,
        env={**os.environ, "MOZ_DISABLE_NONLOCAL_CONNECTIONS": "1"},
    )


@dataclass
class Server:
    url: str
    is_isolated: bool
    paths: list[str]  # that it was asked for


@contextlib.contextmanager
def serving(folder: Path, is_isolated: bool) -> Iterator[Server]:
    paths: list[str] = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def end_headers(self) -> None:
            for name, value in ISOLATION.items() if is_isolated else []:
                self.send_header(name, value)
            super().end_headers()

        def log_message(self, format: str, *args: object) -> None:
            paths.append(self.path)

    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=str(folder)))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        yield Server(f"http://127.0.0.1:{server.server_port}", is_isolated, paths)
    finally:
        server.shutdown()
