"""The contests of regio with itself at ten times the nodes, or ten times the batch, on one thread."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from results import Contest
from workbench import Workbench
from workloads import Arrays

NODES, WIDTH = 1000, 32
FACTORS = {"once": 1, "tenfold": 10}

# Four nodes, from x{k} to x{next}.
LINK = "a{k} = {first}(x{k}, w{k}) b{k} = Tanh(a{k}) c{k} = Add(b{k}, x{k}) x{next} = {last}(c{k})"
KINDS = {"residual layers": ("MatMul", "Softmax"), "elementwise chain": ("Mul", "Sigmoid")}


def chain(kind: str, nodes: int) -> tuple[str, Arrays]:
    (first, last), links = KINDS[kind], nodes // 4
    text = " ".join(LINK.format(k=k, next=k + 1, first=first, last=last) for k in range(links))
    weights = np.random.default_rng(0).standard_normal((links, WIDTH, WIDTH), np.float32)
    return f"{text} y = Identity(x{links})", {f"w{k}": weight for k, weight in enumerate(weights)}


def scaling(bench: Workbench) -> Iterator[Contest]:
    inputs = {"x0": np.ones((WIDTH, WIDTH), np.float32)}
    for kind in KINDS:
        models = {}
        for size, factor in FACTORS.items():
            nodes, weights = chain(kind, factor * NODES)
            models[size] = bench.written(size, nodes, inputs, weights)
        row = f"{kind}, {NODES:,} to {10 * NODES:,} nodes"
        yield {row: {size: partial(bench.regio.inference, model, inputs) for size, model in models.items()}}
    for workload in bench.workloads:
        run = partial(bench.regio.inference, bench.exported(workload))
        row = f"{workload.name}, batch 1 to 10"
        yield {row: {size: partial(run, workload.inputs(factor)) for size, factor in FACTORS.items()}}
