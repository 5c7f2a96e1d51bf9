"""The contests of single primitives, on one thread, with the limits of the machine or with PyTorch.

A limit's `ms` is its time for the same `work`, in operations or bytes. Both sides give their quickest run.
"""

import itertools
import os
import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from isolation import isolated
from measuring import Figures, times_ms
from results import Contest
from workbench import Workbench
from workloads import Arrays

SECONDS = 0.3
VECTOR_BYTES = {"avx512": 64, "avx2": 32, "sse2": 16, "neon": 16}
PRODUCTS = [(1024, 1024, 1024), (2048, 2048, 2048), (1024, 384, 1536)]  # rows, terms, columns

SIDE = 4096  # 64 MiB a matrix, which no cache holds
MATRIX_BYTES = 4 * SIDE * SIDE
SHAPES = {"a": (SIDE, SIDE), "b": (SIDE, SIDE), "row": (1, SIDE), "column": (SIDE, 1), "images": (16, 64, 128, 128)}
EXPAND = f"shape = Constant<value_ints=[{SIDE}, {SIDE}]>() y = Expand"

# The nodes, their inputs, and how many matrices' worth of bytes they must read and write.
MOVEMENTS = {
    "copy": ("y = Identity(a)", ["a"], 2),
    "transpose": ("y = Transpose(a)", ["a"], 2),
    "transpose to channels last": ("y = Transpose<perm=[0, 2, 3, 1]>(images)", ["images"], 2),
    "broadcast of a row": (f"{EXPAND}(row, shape)", ["row"], 1),
    "broadcast of a column": (f"{EXPAND}(column, shape)", ["column"], 1),
    "adding a row": ("y = Add(a, row)", ["a", "row"], 2),
    "elementwise chain": ("s = Add(a, b) p = Mul(s, a) y = Relu(p)", ["a", "b"], 3),
    "row means": ("y = ReduceMean<axes=[1]>(a)", ["a"], 1),
    "column means": ("y = ReduceMean<axes=[0]>(a)", ["a"], 1),
}

POOLS = {"MaxPool": "max pool", "AveragePool": "average pool"}
POOL_WINDOWS = [(2, 0), (3, 1)]  # side and padding, at stride 2
# After a convolution, a pool finds its channels last in memory.
POOL_ORDERS = {
    "channels last": (
        "x = Transpose<perm=[0, 3, 1, 2]>(images) p = {}(x) y = Transpose<perm=[0, 2, 3, 1]>(p)",
        (8, 56, 56, 64),
    ),
    "channels first": ("y = {}(images)", (8, 64, 56, 56)),
}


def noise(*shape: int) -> Any:
    return np.random.default_rng(0).random(shape, np.float32) - 0.5


def quickest(bench: Workbench, model: Path, inputs: Arrays) -> Figures:
    return {"ms": bench.regio.bench(model, inputs, seconds=SECONDS)["min_ms"]}


def built_fma_peak(bench: Workbench) -> Path:
    """For the vectors that regio uses."""
    inputs = {"a": noise(1, 1)}
    report = bench.regio.bench(bench.written("probe", "y = Relu(a)", inputs, {}), inputs, seconds=0.01)
    source, program = Path(__file__).with_name("fma_peak.cpp"), bench.regio.scratch / "fma_peak"
    vectors = report["instruction_set"].split("-")[0]
    flags = ["-O2", "-march=native", "-ffp-contract=fast", f"-DVECTOR_BYTES={VECTOR_BYTES[vectors]}"]
    subprocess.run([os.environ.get("CXX", "c++"), *flags, source, "-o", program], check=True)
    return program


def at_fma_peak(program: Path, operations: int) -> Figures:
    gflops = float(subprocess.run([program], check=True, capture_output=True).stdout)
    return {"ms": operations / gflops / 1e6, "work": operations}


def products(bench: Workbench) -> Iterator[Contest]:
    program = built_fma_peak(bench)
    for rows, terms, columns in PRODUCTS:
        a, b = {"a": noise(rows, terms)}, {"b": noise(terms, columns)}
        for kind, inputs, weights in [("constant", a, b), ("variable", a | b, {})]:
            model = bench.written("product", "y = MatMul(a, b)", inputs, weights)
            yield {
                f"{rows} x {terms} x {columns}, {kind} weights": {
                    "limit": partial(at_fma_peak, program, 2 * rows * terms * columns),
                    "regio": partial(quickest, bench, model, inputs),
                }
            }


def at_memcpy(matrices: float) -> Figures:
    """A copy moves two: the one it reads and the one it writes."""
    source, target = np.ones((2, SIDE, SIDE), np.float32)
    copy_ms = min(times_ms(lambda: np.copyto(target, source), SECONDS, 3))
    return {"ms": copy_ms * matrices / 2, "work": matrices * MATRIX_BYTES}


def movements(bench: Workbench) -> Iterator[Contest]:
    for name, (nodes, ports, matrices) in MOVEMENTS.items():
        inputs = {port: noise(*SHAPES[port]) for port in ports}
        model = bench.written("movement", nodes, inputs, {}, rank=inputs[ports[0]].ndim)
        yield {name: {"limit": partial(at_memcpy, matrices), "regio": partial(quickest, bench, model, inputs)}}


def pool_gradients(bench: Workbench) -> Iterator[Contest]:
    for order, operator, (side, padding) in itertools.product(POOL_ORDERS, POOLS, POOL_WINDOWS):
        nodes, shape = POOL_ORDERS[order]
        pool, images = f"{operator}<kernel_shape={[side] * 2}, strides=[2, 2], pads={[padding] * 4}>", noise(*shape)
        model = bench.written("pool", nodes.format(pool), {"images": images}, {}, rank=4)
        theirs = partial(isolated, "peer_pytorch", "pool_gradient", operator, side, padding, images)
        yield {
            f"{side} x {side} {POOLS[operator]}, {order}": {
                "PyTorch": partial(theirs, order == "channels last"),
                "regio": partial(bench.regio.gradient, model),
            }
        }
