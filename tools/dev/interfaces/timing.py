"""Times loading, a prediction and a step through each interface, on a tiny model and on a large one.

The large one takes photos of 224 x 224 as `x`, as build/bench/resnet18.onnx of tools/dev/bench/compare.py does.
"""

import argparse
import math
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import onnx
from launch import PROGRAMS, Lines, command, finetune, job

CALLS = ["load", "step", "prediction"]


def write_tiny(path: Path) -> Path:
    """It takes as much input as the large one and hardly computes, so its time bounds what an interface adds."""
    nodes = "mean = GlobalAveragePool(x) flat = Flatten(mean) y = MatMul(flat, w)"
    graph = f"g (float[n,3,224,224] x) => (float[n,2] y) <float[3,2] w = {{1,2,3,4,5,6}}> {{ {nodes} }}"
    onnx.save(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> {graph}'), path)
    return path


def time_command(model: Path, folder: Path) -> Lines:
    images = np.full((8, 3, 224, 224), 0.5, np.float32)
    np.savez(folder / "one.npz", x=images[:1])
    np.savez(folder / "batch.npz", x=images, labels=np.zeros(8, np.int64))
    (bench,) = command("bench", model, "--inputs", folder / "one.npz", "--threads", 1, "--seconds", 0.4)
    steps, _ = finetune(model, folder / "batch.npz", "--lr 1e-5 --batch 8 --steps 5 --threads 1")
    return [("load", bench["first_ms"]), ("prediction", bench["min_ms"]), *(("step", s["step_ms"]) for s in steps)]


def main() -> None:
    everything = [*PROGRAMS, "Command"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("large", type=Path)
    parser.add_argument("--interfaces", nargs="+", choices=everything, default=everything)
    parser.add_argument("--rounds", type=int, default=5, help="the interfaces take turns, and each keeps its best")
    options = parser.parse_args()

    best: dict[tuple[str, Path, str], float] = defaultdict(lambda: math.inf)
    with tempfile.TemporaryDirectory() as name:
        models = [write_tiny(Path(name, "tiny.onnx")), Path(name, "large.onnx")]
        onnx.save(onnx.load(options.large), models[1])  # JavaScript takes no external data
        for interface in options.interfaces * options.rounds:
            for model in models:
                for call, ms in time_command(model, Path(name)) if interface == "Command" else job(interface, model):
                    best[interface, model, call] = min(best[interface, model, call], ms)

    print("| Interface | Tiny: load | Step | Prediction | Large: load | Step | Prediction |")
    print("| --- " * 7 + "|")
    for interface in options.interfaces:
        times = (f"{float(f'{best[interface, model, call]:.3g}'):g} ms" for model in models for call in CALLS)
        print(f"| {interface} | {' | '.join(times)} |")


if __name__ == "__main__":
    main()
