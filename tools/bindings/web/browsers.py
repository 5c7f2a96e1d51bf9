"""Debian's browsers and a server for them, all on loopback. The tests and bench.py use them."""

import contextlib
import functools
import http.server
import os
import threading
from pathlib import Path

ROOT = Path(__file__).parents[3]
BUILT = ROOT / "build-web"
BROWSERS = ["chromium", "firefox"]
ISOLATION = {"Cross-Origin-Opener-Policy": "same-origin", "Cross-Origin-Embedder-Policy": "require-corp"}
QUIET_FIREFOX = {
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "dom.push.connection.enabled": False,
    "media.gmp-manager.updateEnabled": False,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
}


def launch(playwright, name):
    """No name resolves in it, so that the browser's own services reach nothing."""
    if name == "chromium":
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        return playwright.chromium.launch(executable_path="/usr/bin/chromium", args=[only_loopback])
    # This channel speaks WebDriver BiDi to a Firefox without Playwright's patches.
    return playwright.firefox.launch(
        channel="moz-firefox",
        executable_path="/usr/bin/firefox-esr",
        firefox_user_prefs=QUIET_FIREFOX,
        env={**os.environ, "MOZ_DISABLE_NONLOCAL_CONNECTIONS": "1"},
    )


@contextlib.contextmanager
def serving(folder, is_isolated):
    """Gives a server with its `url`, and the `paths` that it was asked for."""

    class Handler(http.server.SimpleHTTPRequestHandler):
        def end_headers(self):
            for name, value in ISOLATION.items() if is_isolated else []:
                self.send_header(name, value)
            super().end_headers()

        def log_message(self, *_):
            server.paths.append(self.path)

    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=folder))
    server.paths, server.url, server.is_isolated = [], f"http://127.0.0.1:{server.server_port}", is_isolated
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        yield server
    finally:
        server.shutdown()
