"""Times single primitives on one thread: products beside NumPy's BLAS, and movement beside a plain copy.

Needs numpy and onnx. Set OPENBLAS_NUM_THREADS=1, and run nothing else meanwhile.
"""

import argparse
import json
import subprocess
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx

SIDE = 4096  # 64 MiB a matrix, which no cache holds

# The nodes, and how many matrices' worth of bytes they must move.
MOVEMENTS = {
    "copy": ("y = Identity(a)", 2),
    "transpose": ("y = Transpose(a)", 2),
    "elementwise chain": ("s = Add(a, b) p = Mul(s, a) y = Relu(p)", 3),
    "row sums": ("y = ReduceMean<axes=[1]>(a)", 1),
    "column sums": ("y = ReduceMean<axes=[0]>(a)", 1),
}


def regio_seconds(regio: Path, nodes: str, a: Any, b: Any) -> float:
    ports = f"(float[{len(a)},{len(a)}] a, float[{len(b)},{len(b)}] b) => (float[?,?] y)"
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> g {ports} {{ {nodes} }}')
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, f"{folder}/model.onnx")
        np.savez(f"{folder}/in.npz", a=a, b=b)
        words = [str(regio), "bench", f"{folder}/model.onnx", "--inputs", f"{folder}/in.npz", "--threads", "1"]
        report = subprocess.run([*words, "--json"], check=True, capture_output=True, text=True).stdout
    return float(json.loads(report)["median_ms"]) / 1000


def median_seconds(work: Callable[[], object]) -> float:
    return float(np.median(timeit.repeat(work, number=1, repeat=25)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--regio", type=Path, default=Path("build/bin/regio"))
    regio = parser.parse_args().regio
    random = np.random.default_rng(0)
    print("| Primitive | regio | Peer | Share |\n| --- | --- | --- | --- |")

    a, b, out = random.standard_normal((3, 1024, 1024), np.float32)
    giga = 2 * 1024**3 / 1e9
    ours = giga / regio_seconds(regio, "y = MatMul(a, b)", a, b)
    peer = giga / median_seconds(lambda: np.matmul(a, b, out=out))
    print(f"| 1024 x 1024 x 1024 product | {ours:.0f} GFLOP/s | BLAS {peer:.0f} GFLOP/s | {ours / peer:.0%} |")

    source, target = random.standard_normal((2, SIDE, SIDE), np.float32)
    for name, (nodes, matrices) in MOVEMENTS.items():
        ours = matrices * source.nbytes / 1e9 / regio_seconds(regio, nodes, source, target)
        peer = 2 * source.nbytes / 1e9 / median_seconds(lambda: np.copyto(target, source))
        print(f"| {name} | {ours:.1f} GB/s | memcpy {peer:.1f} GB/s | {ours / peer:.0%} |")


if __name__ == "__main__":
    main()
