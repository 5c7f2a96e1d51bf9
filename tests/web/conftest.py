"""tools/dev/platforms/web.sh has built all that these tests use, and installed the package from its tarball."""

import functools
import http.server
import json
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright

ROOT = Path(__file__).parents[2]
BUILT = ROOT / "build-web"
sys.path.append(str(ROOT / "tests/python"))


@pytest.fixture(scope="session")
def native():
    """Runs the native command, and gives what it prints."""
    return lambda *words: subprocess.check_output([ROOT / "build/bin/regio", *map(str, words)], text=True)


@pytest.fixture(scope="session")
def fashion():
    return ROOT / "tools/cli/demo/fashion.onnx"


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    """Three class folders of tinted PNG files, in several sizes."""
    folder = tmp_path_factory.mktemp("photos")
    examples = np.load(ROOT / "tools/cli/demo/rotated-test.npz")
    for name, label in [("bags", 8), ("boots", 9), ("trousers", 1)]:
        (folder / name).mkdir()
        for number, grey in enumerate(examples["image"][examples["labels"] == label][:20]):
            tinted = (grey[0, :, :, None] * [1, 0.9, 0.5 + number / 40]).astype(np.uint8)
            Image.fromarray(tinted).resize((60 + number, 64)).save(folder / name / f"{number:02}.png")
    return folder


@pytest.fixture(scope="session")
def server():
    """Serves build-web/ on loopback. `paths` lists what it was asked for."""

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            listener.paths.append(self.path)

    listener = http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=BUILT))
    listener.paths, listener.url = [], f"http://127.0.0.1:{listener.server_port}"
    threading.Thread(target=listener.serve_forever, daemon=True).start()
    yield listener
    listener.shutdown()


@pytest.fixture(scope="session")
def browser():
    with sync_playwright() as playwright:
        # No name resolves, so that the browser's own services reach nothing either.
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path="/usr/bin/chromium", args=[only_loopback])


@pytest.fixture(scope="session")
def node():
    """Calls a function of jobs.ts."""

    def call(name, argument):
        script = f"""import {{ {name} }} from "./jobs.js"; import {{ json }} from "node:stream/consumers";
            console.log(JSON.stringify(await {name}(await json(process.stdin))));"""
        command = ["node", "--input-type=module", "--eval", script]
        return json.loads(subprocess.check_output(command, input=json.dumps(argument), text=True, cwd=BUILT / "app"))

    return call


@pytest.fixture(scope="session")
def chromium(browser, server):
    """Likewise, in a page without a bundler."""
    page = browser.new_page()
    page.goto(f"{server.url}/app/")
    page.add_script_tag(type="importmap", content='{"imports": {"regio": "./node_modules/regio/index.js"}}')
    script = "async ([name, json]) => JSON.stringify(await (await import('./jobs.js'))[name](JSON.parse(json)))"
    return lambda name, argument: json.loads(page.evaluate(script, [name, json.dumps(argument)]))


@pytest.fixture(params=["node", "chromium"])
def host(request):
    return request.getfixturevalue(request.param)
