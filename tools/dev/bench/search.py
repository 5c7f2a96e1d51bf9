"""Tunes all-MiniLM-L6-v2 on pairs in regio and in sentence-transformers, by one recipe, and prints a table.

The name of a function of Python's library should find the first line of its description.
Needs `pip install sentence-transformers[train]`. Run nothing else meanwhile.
"""

import argparse
import importlib
import inspect
import json
import random
import tempfile
import time
from pathlib import Path

from isolation import isolated
from measuring import Figures
from regio_cli import Regio
from tables import amount, markdown, times

MODULES = """ast base64 binascii calendar cmath codecs dis fnmatch gc heapq inspect itertools linecache locale math
mimetypes operator os pkgutil platform posixpath shutil signal socket statistics sys sysconfig tempfile threading time
traceback unicodedata"""
MODEL = "all-MiniLM-L6-v2"
HELD_OUT, TRAINED = 200, 400
RECIPE = {"steps": 100, "batch": 16, "rate": 5e-5}  # regio's defaults for so many pairs
BUDGET_MIB = 224


def write_pairs(trained: Path, held_out: Path) -> None:
    names: dict[str, str] = {}
    for module in map(importlib.import_module, MODULES.split()):
        for name, function in sorted(inspect.getmembers(module, inspect.isroutine)):
            line = (inspect.getdoc(function) or "").partition("\n")[0]
            if len(line) > 20 and name not in line and not name.startswith("_"):
                names.setdefault(line, f"{module.__name__}.{name}")
    rows = sorted(json.dumps({"anchor": name, "positive": line}) + "\n" for line, name in names.items())
    random.Random(0).shuffle(rows)
    held_out.write_text("".join(rows[:HELD_OUT]))
    trained.write_text("".join(rows[HELD_OUT : HELD_OUT + TRAINED]))


def main() -> None:
    from huggingface_hub import snapshot_download  # here, since the peer's process imports this file again

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--regio", type=Path, default="build/bin/regio")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--steps", type=int, default=RECIPE["steps"])
    options = parser.parse_args()
    recipe = {**RECIPE, "steps": options.steps, "threads": options.threads}
    model = Path(snapshot_download(f"Xenova/{MODEL}", allow_patterns=["*.json", "onnx/model.onnx"]))
    source = Path(snapshot_download(f"sentence-transformers/{MODEL}", allow_patterns=["*.json", "model.safetensors"]))

    with tempfile.TemporaryDirectory() as scratch:
        regio = Regio(options.regio, Path(scratch))
        trained, held_out, tuned = (regio.scratch / name for name in ("pairs.jsonl", "held_out.jsonl", "tuned.onnx"))
        write_pairs(trained, held_out)

        def recall_of(file: Path) -> float:
            report = regio.command("eval", file, "--data", held_out, "--tokenizer", model, "--json")
            return float(json.loads(report)["recall"])

        def ours(*flags: object) -> Figures:
            """The seconds are those of the whole command, with loading and saving."""
            words = ["--data", trained, "--out", tuned, "--steps", options.steps, "--lr", recipe["rate"], *flags]
            words += ["--batch", recipe["batch"], "--threads", options.threads]
            start = time.perf_counter()
            mib = regio.peak_mib(lambda timer: regio.plain_command("finetune", model, *words, under=timer))
            return {"seconds": time.perf_counter() - start, "mib": mib, "recall": recall_of(tuned)}

        rows = [["Before", f"{recall_of(model):.1%}", "", "", ""]]
        peer = isolated("peer_sentence_transformers", "training", source, trained, held_out, recipe)
        results = {"sentence-transformers": peer, "regio": ours()}
        results[f"regio in {BUDGET_MIB} MiB"] = ours("--memory-budget", f"{BUDGET_MIB}MiB")
    for engine, found in results.items():
        cost = [amount(found["seconds"], "s"), times(peer["seconds"] / found["seconds"]), amount(found["mib"], "MiB")]
        rows.append([engine, f"{found['recall']:.1%}", *cost])
    print(markdown(["", "Recall", "Training", "Speed", "Peak memory"], rows))


if __name__ == "__main__":
    main()
