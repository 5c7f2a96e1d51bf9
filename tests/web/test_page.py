"""The page, as a visitor uses it. Screenshots go to build-web/screenshots."""

import json
import re
import shutil

import numpy as np
import onnx
import pytest
from browsers import BUILT, DOWNLOADS
from onnx import helper, numpy_helper
from playwright.sync_api import expect

MARKUP = '<img src="/leak" onerror="document.title=1"> & "é"'
# The hash of `body {}`, which Playwright adds for a screenshot. The policy refuses it, and Firefox calls that an error.
SCREENSHOT_STYLE = "sha256-YjaKGiklmzC6wjXA513HAMmzus8VE61XCOT+SmwNZWA="
expect.set_options(timeout=60_000)


@pytest.fixture
def page(browser, server):
    """Whatever a test does, the page asks for nothing but itself, and throws nothing."""
    page = browser.new_page(viewport={"width": 1100, "height": 900})
    urls, errors = [], []
    page.context.on("request", lambda request: urls.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    server.paths.clear()
    page.goto(f"{server.url}/regio.html")
    expect(page.locator("#train")).to_be_enabled()
    page.urls, page.errors = urls, errors
    yield page
    assert server.paths == ["/regio.html"]
    assert [url for url in urls if not url.startswith("blob:")] == [page.url]
    assert not [error for error in errors if SCREENSHOT_STYLE not in error.message]
    page.close()


def screenshot(page, name):
    path = BUILT / f"screenshots/{page.context.browser.browser_type.name}-{name}.png"
    page.screenshot(path=path, full_page=True, caret="initial")


def fill_classes(page, photos, names):
    for card, (folder, name) in zip(page.locator(".class").all(), names.items(), strict=True):
        card.locator(".name").fill(name)
        card.locator("[type=file]").set_input_files(sorted((photos / folder).iterdir()))
        expect(card.locator(".tally")).to_have_text("20 photos")


def set_epochs(page, count):
    """In Firefox, Playwright's `fill` adds to the number that is there."""
    page.press("#epochs", "Control+a")
    page.keyboard.type(str(count))
    expect(page.locator("#epochs")).to_have_value(str(count))


def train(page):
    page.click("#train")
    expect(page.locator("#train")).to_be_visible()
    assert page.inner_text("#train-problem") == ""
    assert page.inner_text("#status").startswith("Finished")


def stop_a_long_run(page):
    set_epochs(page, 100000)
    page.click("#train")
    expect(page.locator("#status")).to_contain_text("of 300000")
    page.click("#stop")


def download_in_firefox(page, path):
    """It saves a blob without telling Playwright."""
    shutil.rmtree(DOWNLOADS, ignore_errors=True)
    DOWNLOADS.mkdir()
    page.click("#download")
    for _ in range(600):
        files = list(DOWNLOADS.iterdir())
        if [file.suffix for file in files] == [".onnx"] and files[0].stat().st_size > 0:
            shutil.move(files[0], path)
            return files[0].name
        page.wait_for_timeout(100)
    pytest.fail(f"Firefox has saved {files}")


def download(page, path):
    if page.context.browser.browser_type.name == "firefox":
        return download_in_firefox(page, path)
    with page.expect_download() as started:
        page.click("#download")
    started.value.save_as(path)
    return started.value.suggested_filename


def drop(page, selector, name, contents):
    make = """([name, bytes]) => {
        const dropped = new DataTransfer();
        dropped.items.add(new File([Uint8Array.from(bytes)], name));
        return dropped;
    }"""
    page.dispatch_event(selector, "drop", {"dataTransfer": page.evaluate_handle(make, [name, list(contents)])})


def test_photos_become_a_file_that_the_native_command_reads(page, photos, native, tmp_path):
    fill_classes(page, photos, {"bags": MARKUP, "boots": "ботинки"})
    train(page)
    expect(page.locator("#status")).to_contain_text(re.compile(f"{MARKUP} [34] of 4, ботинки [34] of 4"))
    photo = photos / "bags/00.png"
    drop(page, "#try", "new.png", photo.read_bytes())
    expect(page.locator("#guesses .name")).to_have_text([MARKUP, "ботинки"])
    assert page.locator("img").count() == 0

    assert download(page, tmp_path / "tuned.onnx") == "fashion-tuned.onnx"
    best = json.loads(native("predict", tmp_path / "tuned.onnx", photo, "--json"))["classes"][0]
    assert best["name"] == MARKUP
    shown = page.locator("#guesses progress").first.evaluate("bar => bar.value")
    assert shown == pytest.approx(best["probability"], abs=1e-5)


def test_a_model_of_ones_own_trains(page, photos, native, tmp_path):
    """It has colour, an open size and no head."""
    filters = numpy_helper.from_array(np.random.default_rng(0).standard_normal((32, 3, 9, 9), np.float32) / 9, "w")
    nodes = [
        helper.make_node("Conv", ["x", "w"], ["c"], strides=[8, 8]),
        helper.make_node("Relu", ["c"], ["r"]),
        helper.make_node("GlobalAveragePool", ["r"], ["p"]),
        helper.make_node("Flatten", ["p"], ["y"]),
    ]
    x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["n", 3, "h", "w"])
    y = helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, ["n", 32])
    opsets = [helper.make_opsetid("", 17)]
    model = helper.make_model(helper.make_graph(nodes, "own", [x], [y], [filters]), opset_imports=opsets)
    drop(page, "#model", f"{MARKUP}.onnx", model.SerializeToString())
    expect(page.locator("#model-name")).to_have_text(f"{MARKUP}.onnx")
    fill_classes(page, photos, {"bags": "bag", "trousers": "trousers"})
    train(page)
    download(page, tmp_path / "tuned.onnx")
    assert json.loads(native("inspect", tmp_path / "tuned.onnx", "--json"))["classes"] == ["bag", "trousers"]
    assert "\ttrousers\t" in native("predict", tmp_path / "tuned.onnx", photos / "trousers/00.png")


def test_mistakes_are_explained_and_nothing_is_lost(page, photos):
    good = {"name": "good.png", "mimeType": "image/png", "buffer": (photos / "bags/00.png").read_bytes()}
    bad = {**good, "name": f"{MARKUP}.png", "buffer": b"no image"}
    page.locator(".class [type=file]").first.set_input_files([bad, good])
    expect(page.locator("#classes-problem")).to_contain_text(f"“{MARKUP}.png” is not an image")
    expect(page.locator(".tally")).to_have_text(["1 photo", "0 photos"])
    page.set_input_files("#model-file", good)
    expect(page.locator("#model-problem")).to_contain_text(re.compile("“good.png” cannot be used: .*ONNX"))
    expect(page.locator("#model-name")).to_have_text("fashion.onnx")
    for name, problem in [("b", "“b” has no photos"), ("Class 1", "Two classes are named"), (" ", "needs a name")]:
        page.locator(".class .name").last.fill(name)
        page.click("#train")
        expect(page.locator("#train-problem")).to_contain_text(problem)
    screenshot(page, "mistakes")
    assert page.locator("img").count() == 0

    page.locator(".class .name").last.fill("b")
    drop(page, ".class >> nth=1", "dropped.png", (photos / "boots/00.png").read_bytes())
    expect(page.locator(".tally")).to_have_text(["1 photo", "1 photo"])
    train(page)


def test_the_page_says_what_computes(page, server):
    threads = min(page.evaluate("navigator.hardwareConcurrency"), 4)
    words = (
        f"on {threads} threads?, with relaxed SIMD" if server.is_isolated else "on 1 thread. More need a cross-origin"
    )
    expect(page.locator("#engine")).to_contain_text(re.compile(words))
    page.click("#samples")
    train(page)
    page.locator("canvas.photo").last.click()
    expect(page.locator("#guesses li")).to_have_count(3)
    screenshot(page, "isolated" if server.is_isolated else "plain")


def test_training_stops_and_keeps_what_it_has_learnt(page, server):
    assert page.evaluate("typeof SharedArrayBuffer") == ("function" if server.is_isolated else "undefined")
    page.click("#samples")
    stop_a_long_run(page)
    expect(page.locator("#status")).to_contain_text("Stopped after")
    expect(page.locator("#download")).to_be_enabled()


def test_the_policy_keeps_the_page_and_its_worker_off_the_network(page, server):
    attempt = "url => fetch(url, {mode: 'no-cors'}).then(() => 'sent', () => 'refused')"
    page.click("#samples")
    set_epochs(page, 1)
    train(page)
    assert page.evaluate(attempt, f"{server.url}/leak") == "refused"
    # Playwright cannot run code in Firefox's workers, so one more is made as the page makes its own.
    assert {worker.url[:5] for worker in page.workers} == {"blob:"}
    in_worker = """script => new Promise((resolve) => {
        const url = URL.createObjectURL(new Blob([script], {type: "text/javascript"}));
        Object.assign(new Worker(url), {onmessage: ({data}) => resolve(data), onerror: () => resolve("failed")});
    })"""
    assert page.evaluate(in_worker, f"({attempt})('{server.url}/leak').then((end) => postMessage(end))") == "refused"
    assert page.evaluate("url => import(url).then(() => 'sent', () => 'refused')", "/app/jobs.js") == "refused"
    del page.urls[1:]  # the browser lists what it has refused, and the server shows that nothing came
    page.errors[:] = [error for error in page.errors if not re.search("blocked.*(/leak|/app/jobs.js)", error.message)]


@pytest.mark.parametrize(("name", "width", "scheme"), [("desktop", 1200, "light"), ("phone", 360, "dark")])
def test_the_samples_train_from_a_file_at_any_width(browser, name, width, scheme):
    page = browser.new_page(viewport={"width": width, "height": 800}, color_scheme=scheme, offline=True)
    page.goto((BUILT / "regio.html").as_uri())
    expect(page.locator("#train")).to_be_enabled()
    screenshot(page, f"{name}-empty")
    page.click("#samples")
    stop_a_long_run(page)
    expect(page.locator("#status")).to_contain_text("Nothing of this run is kept")
    set_epochs(page, 30)
    train(page)
    page.locator("canvas.photo").last.click()
    expect(page.locator("#guesses li")).to_have_count(3)
    screenshot(page, name)
    assert page.locator("html").evaluate("root => [innerWidth, root.scrollWidth - root.clientWidth]") == [width, 0]
    page.close()
