"""Times an image classifier in node, Chromium and Firefox, with each module, beside the native command.

After tools/check_platform.sh web: build-web/venv/bin/python tools/bindings/web/bench.py MODEL.onnx
"""

import argparse
import contextlib
import json
import os
import shutil
import statistics
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from browsers import BROWSERS, BUILT, ROOT, launch, serving
from playwright.sync_api import sync_playwright

Job = dict[str, Any]
Times = list[float]  # in milliseconds: the start, loading, a step and a prediction

MODULES = [("regio.wasm", 1), ("regio-threads.wasm", 1), ("regio-threads.wasm", 2)]
INSTRUCTION_SETS = [("sse2", 1), ("", 1), ("", 2)]
IN_PAGE = (
    """async (job) => (await import("./bench.mjs")).time(async (name) => (await fetch(name)).arrayBuffer(), job)"""
)
IN_NODE = """import { time } from "./bench.mjs"; import { readFileSync } from "node:fs";
    console.log(JSON.stringify(await time(readFileSync, JSON.parse(process.argv[1]))));"""


def native(*words: object, instruction_set: str = "") -> str:
    env = {**os.environ, "REGIO_ISA": instruction_set} if instruction_set else None
    command = [str(word) for word in [ROOT / "build/bin/regio", *words]]
    return subprocess.run(command, env=env, check=True, capture_output=True, text=True).stdout


def time_native(folder: Path, job: Job) -> Times:
    def run(command: str, *words: object) -> str:
        return native(command, folder / "model.onnx", *words, "--threads", job["threads"], instruction_set=job["wasm"])

    recipe = f"--optimizer sgd --momentum 0.9 --lr 0.001 --schedule constant --batch {job['batch']} --steps 6"
    files = ["--data", folder / "batch.npz", "--out", folder / "out.onnx", "--log", folder / "log"]
    run("finetune", *files, "--precision", job["precision"], *recipe.split())
    steps = [json.loads(line).get("step_ms") for line in (folder / "log").read_text().splitlines()]
    timed = json.loads(run("bench", "--inputs", folder / "one.npz", "--seconds", job["seconds"] / 2, "--json"))
    return [np.nan, np.nan, statistics.median([ms for ms in steps if ms][1:]), timed["median_ms"]]


@contextlib.contextmanager
def timer_in(host: str, folder: Path) -> Iterator[Callable[[Job], Times]]:
    """Gives a function that times one job."""
    if host == "native":
        yield lambda job: time_native(folder, job)
    elif host == "node":
        command = [str(BUILT / "tools/bin/node"), "--input-type=module", "--eval", IN_NODE]
        yield lambda job: json.loads(subprocess.check_output([*command, json.dumps(job)], cwd=folder))
    else:
        with sync_playwright() as playwright, serving(folder, is_isolated=True) as server:
            page = launch(playwright, host).new_page()
            page.goto(server.url)
            yield lambda job: page.evaluate(IN_PAGE, job)


def fill(folder: Path, model: str, batch: int) -> tuple[int, ...]:
    """Returns the shape of one example."""
    shutil.copytree(BUILT / "package", folder, dirs_exist_ok=True)
    shutil.copy(Path(__file__).with_suffix(".mjs"), folder)
    native("merge", model, "--out", folder / "model.onnx")
    spec = json.loads(native("inspect", model, "--json"))["inputs"][0]
    x = np.random.default_rng(0).random((batch, *spec["shape"][1:]), np.float32)
    np.savez(folder / "batch.npz", allow_pickle=False, labels=np.arange(batch) % 2, **{spec["name"]: x})
    np.savez(folder / "one.npz", allow_pickle=False, **{spec["name"]: x[:1]})
    return tuple(x.shape[1:])


def main() -> None:
    hosts = [*BROWSERS, "node", "native"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--hosts", nargs="+", choices=hosts, default=hosts)
    parser.add_argument("--rounds", type=int, default=2, help="the modules take turns, and each keeps its best")
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--seconds", type=float, default=1, help="of steps, in each turn")
    parser.add_argument("--precision", choices=["float32", "mixed"], default="float32", help="of the steps")
    options = parser.parse_args()

    print("| Host | Code | Threads | Start | Load | Step | Prediction | Steps, against the row above |")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        common = {"shape": fill(folder, options.model, options.batch), **vars(options)}
        for host in options.hosts:
            codes = INSTRUCTION_SETS if host == "native" else MODULES
            jobs = [{**common, "wasm": code, "threads": threads} for code, threads in codes]
            with timer_in(host, folder) as time:
                best = np.min([[time(job) for job in jobs] for _ in range(options.rounds)], axis=0)
            for row, (code, threads) in enumerate(codes):
                times = ["" if np.isnan(ms) else f"{float(f'{ms:.3g}'):g} ms" for ms in best[row]]
                gain = f"{best[row - 1, 2] / best[row, 2]:.2f} times" if row else ""
                print("", host, code or "widest", threads, *times, gain, "", sep=" | ", flush=True)


if __name__ == "__main__":
    main()
