"""The page owns every worker: in a Firefox under a debugger, a worker that starts another can stall for ever."""

import pytest

# Starts four threads and closes them. The last worker gets `lastScript`, if there is one.
START_AND_CLOSE = """async (lastScript) => {
    const seen = { started: 0, ended: 0 };
    window.Worker = class extends Worker {
        constructor(url, options) { super((++seen.started === 4 && lastScript) || url, options); }
        terminate() { seen.ended += !this.hasEnded; this.hasEnded = true; super.terminate(); }
    };
    const { start } = await import("/app/node_modules/regio/index.js");
    const outcome = await Promise.race([
        start({ threads: 4 }).then((regio) => (regio.close(), regio.threads), (error) => error.kind),
        new Promise((resolve) => setTimeout(resolve, 60_000, "no answer"))]);
    return { ...seen, outcome };
}"""


@pytest.mark.parametrize(("last_script", "outcome"), [(None, 4), ("/missing.js", "internal")])
def test_start_settles_and_leaves_no_worker_behind(browser, servers, last_script, outcome):
    page = browser.new_page()
    page.goto(f"{servers['isolated'].url}/app/")
    assert page.evaluate(START_AND_CLOSE, last_script) == {"started": 4, "ended": 4, "outcome": outcome}
    page.close()


def test_a_worker_that_fails_while_the_module_is_fetched_is_heard(browser, server):
    script = """async () => {
        const { start } = await import("/app/node_modules/regio/index.js");
        const worker = new Worker("/missing.js");
        const wasm = () => new Promise((resolve) => worker.addEventListener("error", () => resolve(new Uint8Array())));
        return Promise.race([
            start({ worker, wasm }).catch((error) => error.message),
            new Promise((resolve) => setTimeout(resolve, 60_000, "no answer"))]);
    }"""
    page = browser.new_page()
    page.goto(f"{server.url}/app/")
    assert page.evaluate(script).startswith("regio's worker has failed")
    page.close()
