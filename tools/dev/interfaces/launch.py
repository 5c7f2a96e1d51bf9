"""Runs the same two jobs through each interface. Each job is a program that prints a name and a number on each line.

With a model and a folder of photos, it tunes and predicts: each step's loss, the held-out loss, each photo's class.
With only a model, it prints the least milliseconds of loading up to the first prediction, a prediction and a step.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[2]
BUILD = Path(os.environ.get("REGIO_BUILD", ROOT / "build"))
PROGRAMS: dict[str, list[object]] = {
    "C++": [BUILD / "bin/job_cpp"],
    "C": [BUILD / "bin/job_c"],
    "Python": [sys.executable, "-B", "-X", "utf8", HERE / "job.py"],
    "Java": ["java", "-cp", BUILD / "lib/regio.jar", f"-Djava.library.path={BUILD / 'lib'}", HERE / "Job.java"],
    "JavaScript": [ROOT / "build-web/tools/bin/node", HERE / "job.mjs"],
}
Lines = list[tuple[str, float]]


def output_of(*words: object) -> str:
    env = {**os.environ, "PYTHONPATH": str(BUILD / "python")}
    return subprocess.check_output([str(word) for word in words], env=env, encoding="utf-8")


def job(interface: str, *paths: Path) -> Lines:
    lines = (line.rsplit(" ", 1) for line in output_of(*PROGRAMS[interface], *paths).splitlines())
    return [(name, float(number)) for name, number in lines]


def command(*words: object) -> list[Any]:
    return [json.loads(line) for line in output_of(BUILD / "bin/regio", *words, "--json").splitlines()]


def finetune(model: Path, data: Path, flags: str) -> tuple[list[Any], Any]:
    """Gives the records of the steps and the result. The model goes to tuned.onnx beside the data."""
    log = data.with_name("log.jsonl")
    log.unlink(missing_ok=True)
    files = ["--data", data, "--out", data.with_name("tuned.onnx"), "--log", log]
    (result,) = command("finetune", model, *files, *flags.split())
    return [record for record in map(json.loads, log.read_text().splitlines()) if "loss" in record], result
