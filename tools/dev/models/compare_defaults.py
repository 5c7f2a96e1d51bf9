"""Prints a table of the default recipe's accuracy beside a linear probe, the head alone and the best of a sweep.

The best rate is picked on the test set, which flatters it. Each result is added to results.jsonl in the work folder,
and is not measured again for the same program. So a run can be stopped, and two can work on different pairs.

pairs.py credits the models and the data, and names the Debian packages. Needs torch, torchvision, timm, transformers,
onnx, onnxruntime, scikit-learn and mlxtend.
"""

import argparse
import hashlib
import json
import sys
import tempfile
import time
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
from pairs import PAIRS, SIZES
from side_by_side import regio
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

RATES = ("3e-6", "1e-5", "3e-5", "1e-4", "3e-4")
COLUMNS = {"probe": "Linear probe", "head": "`--train-head`", "default": "Default", "sweep": "Best of the sweep"}
Result = dict[str, Any]


def probe(folder: Path, size: int) -> Result:
    arrays = np.load(folder / "features.npz")
    rows = size * len(arrays["classes"])
    classifier = make_pipeline(StandardScaler(), LogisticRegression(max_iter=5000))
    classifier.fit(arrays["train_x"][:rows], arrays["train_y"][:rows])
    return {"accuracy": classifier.score(arrays["test_x"], arrays["test_y"])}


def tune(program: str, folder: Path, size: int, flags: list[str]) -> Result:
    train, test = (folder / (name + PAIRS[folder.name].suffix) for name in (f"train-{size}", "test"))
    # Inside the pair's folder, the tuned file finds the tokenizer.
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        tuned, start = Path(scratch) / "tuned.onnx", time.perf_counter()
        run = regio(program, "finetune", folder / "model.onnx", "--data", train, "--out", tuned, "--threads", 1, *flags)
        seconds = time.perf_counter() - start
        held_out = regio(program, "eval", tuned, "--data", test, "--threads", 1)
    return {"accuracy": held_out["accuracy"], "seconds": seconds, "steps": run["steps"]}


def measure(program: str, folder: Path, size: int, flags: list[str] | None) -> Result:
    """The result of a run with these flags, or of the probe for None; from results.jsonl if it is there."""
    build = None if flags is None else hashlib.sha256(Path(program).read_bytes()).hexdigest()[:12]
    key = {"pair": folder.name, "size": size, "flags": flags, "build": build}
    path = folder.parent / "results.jsonl"
    path.touch()
    known: list[Result] = [json.loads(line) for line in path.read_text().splitlines()]
    for result in known:
        if key.items() <= result.items():
            return result
    result = key | (probe(folder, size) if flags is None else tune(program, folder, size, flags))
    with path.open("a") as file:
        file.write(json.dumps(result) + "\n")
    return result


def sweep(program: str, folder: Path, size: int) -> dict[str, float]:
    """All rates at the middle size; at the others, the best of those and its neighbours."""
    rates: tuple[str, ...] = RATES
    if size != SIZES[1]:
        middle = list(sweep(program, folder, SIZES[1]).values())
        first = min(max(middle.index(max(middle)) - 1, 0), len(RATES) - 3)
        rates = RATES[first : first + 3]
    steps = ["--steps", "150", "--keep-last"]
    return {rate: measure(program, folder, size, ["--lr", rate, *steps])["accuracy"] for rate in rates}


def cell(column: str, folder: Path, size: int, options: argparse.Namespace) -> str:
    if column == "sweep":
        accuracies = sweep(options.sweep_regio or options.regio, folder, size)
        return f"{100 * max(accuracies.values()):.1f}"
    flags: dict[str, list[str] | None] = {"probe": None, "head": ["--train-head"], "default": []}
    return f"{100 * measure(options.regio, folder, size, flags[column])['accuracy']:.1f}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "--work", type=Path, default=Path("build/pairs"), help="where models, data and results are kept"
    )
    parser.add_argument("--regio", default="build/bin/regio", help="the path of the program")
    parser.add_argument("--sweep-regio", help="an earlier build for the sweep, which a change of defaults leaves valid")
    parser.add_argument("--pairs", nargs="+", choices=PAIRS, default=list(PAIRS))
    parser.add_argument("--sizes", nargs="+", type=int, choices=SIZES, default=SIZES, help="examples of each class")
    parser.add_argument("--columns", nargs="+", choices=COLUMNS, default=list(COLUMNS))
    options = parser.parse_args()

    header = ["Model and data", *(COLUMNS[column] for column in options.columns)]
    table = [header, ["---"] * len(header)]
    with redirect_stdout(sys.stderr):
        for name in options.pairs:
            folder = options.work / name
            PAIRS[name].prepare(folder)
            cells = ([cell(column, folder, size, options) for size in options.sizes] for column in options.columns)
            table.append([PAIRS[name].title, *map(", ".join, cells)])
    for row in table:
        print("|", " | ".join(row), "|")
    return 0


if __name__ == "__main__":
    sys.exit(main())
