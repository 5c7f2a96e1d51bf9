"""tools/dev/platforms/web.sh has built all that these tests use, and installed the package from its tarball."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright

ROOT = Path(__file__).parents[2]
sys.path += [str(ROOT / "tests/python"), str(ROOT / "tools/bindings/web")]

from browsers import BROWSERS, BUILT, launch, serving  # noqa: E402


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
def servers():
    """Of build-web/, by the headers that they send."""
    with serving(BUILT, is_isolated=False) as plain, serving(BUILT, is_isolated=True) as isolated:
        yield {"plain": plain, "isolated": isolated}


@pytest.fixture(params=["plain", "isolated"])
def server(request, servers):
    return servers[request.param]


@pytest.fixture(scope="session")
def browsers():
    with sync_playwright() as playwright:
        yield {name: launch(playwright, name) for name in BROWSERS}


@pytest.fixture(params=BROWSERS)
def browser(request, browsers):
    return browsers[request.param]


def in_node(name, argument, wasm=None, **options):
    """Calls a function of jobs.ts, with options for `start`."""
    script = f"""import {{ {name} }} from "./jobs.js"; import {{ json }} from "node:stream/consumers";
        import {{ readFileSync }} from "node:fs";
        const [argument, wasm, options] = await json(process.stdin);
        if (wasm) options.wasm = readFileSync(new URL(import.meta.resolve(`regio/${{wasm}}`)));
        console.log(JSON.stringify(await {name}(argument, options)));"""
    command, given = ["node", "--input-type=module", "--eval", script], json.dumps([argument, wasm, options])
    return json.loads(subprocess.check_output(command, input=given, text=True, cwd=BUILT / "app", timeout=600))


@pytest.fixture
def node():
    return in_node


@pytest.fixture(params=["node", *(f"{name}-{headers}" for name in BROWSERS for headers in ["plain", "isolated"])])
def host(request):
    """As `node`, there or in a page without a bundler. `is_threaded` says what it should choose."""

    def call(name, argument, **options):
        if request.param == "node":
            return in_node(name, argument, **options)
        # Playwright would wait for ever.
        script = """async ([name, json]) => JSON.stringify(await Promise.race([
            import("/app/jobs.js").then((jobs) => jobs[name](...JSON.parse(json))),
            new Promise((_, fail) => setTimeout(fail, 300_000, new Error(`${name} has not answered`)))]))"""
        return json.loads(page.evaluate(script, [name, json.dumps([argument, options])]))

    call.is_threaded = not request.param.endswith("plain")
    if request.param == "node":
        yield call
        return
    name, headers = request.param.split("-")
    page = request.getfixturevalue("browsers")[name].new_page()
    page.goto(f"{request.getfixturevalue('servers')[headers].url}/app/")
    page.add_script_tag(type="importmap", content='{"imports": {"regio": "./node_modules/regio/index.js"}}')
    yield call
    page.close()
