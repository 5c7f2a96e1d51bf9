"""MNN's conversion, inference and training step.

Never import MNN.tools or run `mnnconvert`: they install a logging client with pip, and report to a remote server.
"""

import subprocess
import sys
from pathlib import Path
from typing import Any

import MNN
import numpy as np
import onnx
from measuring import Figures, require_agreement, steady_ms, step_ms
from workloads import CLASSES, MOMENTUM, RATE, Arrays

# The native converter, which `mnnconvert` wraps in its logging.
CONVERTER = [sys.executable, "-c", "import sys, _tools; _tools.mnnconvert(sys.argv)"]


def converted(model: Path, suffix: str, *flags: str) -> str:
    path = model.with_suffix(suffix)
    if not path.exists() or path.stat().st_mtime < model.stat().st_mtime:
        partial = model.with_suffix(".partial")
        words = [*CONVERTER, "-f", "ONNX", "--modelFile", str(model), "--MNNModel", str(partial), *flags]
        said = subprocess.run(words, check=True, capture_output=True, text=True).stdout
        if "Converted Success" not in said:  # its status is 0 either way
            missing = said.partition("Not Support:")[2].partition("\n")[0].strip()
            raise RuntimeError(f"its converter lacks {missing}" if missing else "its converter fails")
        partial.replace(path)
    return str(path)


def variable(array: Any) -> Any:
    if array.dtype == np.float32:
        return MNN.expr.const(array, list(array.shape), MNN.expr.NCHW, MNN.expr.float)
    return MNN.expr.const(array.astype(np.int32), list(array.shape), MNN.expr.NCHW, MNN.expr.int)


def inference(model: Path, inputs: Arrays, threads: int, expected: Any) -> Figures:
    runtime = MNN.nn.create_runtime_manager(({"backend": 0, "numThread": threads},))
    module = MNN.nn.load_module_from_file(
        converted(model, ".mnn"), [], [], runtime_manager=runtime, shape_mutable=False
    )
    x = [variable(inputs["x"])]

    def run() -> Any:
        return module.forward(x)[0].read().copy()

    require_agreement("MNN", run(), expected)
    return {"ms": steady_ms(run)}


def training(model: Path, examples: Arrays, threads: int) -> Figures:
    MNN.expr.set_thread_number(threads)
    MNN.expr.lazy_eval(True)  # otherwise no graph is kept, and a step silently changes nothing
    named = MNN.expr.load_as_dict(converted(model, ".training.mnn", "--forTraining"))
    logits = onnx.load(model, load_external_data=False).graph.output[0].name
    module = MNN.nn.load_module([named["x"]], [named[logits]], True)
    module.train(True)
    optimizer = MNN.optim.SGD(module, RATE, MOMENTUM, 0.0)
    x, targets = variable(examples["x"]), variable(np.eye(CLASSES, dtype=np.float32)[examples["labels"]])

    def step() -> None:
        optimizer.step(MNN.nn.loss.cross_entropy(MNN.expr.softmax(module.forward(x), -1), targets))

    before = [weight.read().copy() for weight in module.parameters]
    step()
    # An operator without a gradient cuts the backward pass short, and raises no error.
    moved = sum(old.size for old, new in zip(before, module.parameters, strict=True) if (old != new.read()).any())
    total = sum(old.size for old in before)
    if moved < 0.9 * total:
        raise RuntimeError(f"its gradients reach only {moved:,} of {total:,} weights")
    return {"ms": step_ms(step)}
