"""ONNX Runtime's inference, which is also the reference for the other engines' outputs."""

import time
from pathlib import Path
from typing import Any

import onnxruntime
from measuring import Figures, steady_ms
from workloads import Arrays


def session_of(model: Path, threads: int) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def output(model: Path, inputs: Arrays) -> Any:
    return session_of(model, 1).run(None, inputs)[0]


def inference(model: Path, inputs: Arrays, threads: int) -> Figures:
    start = time.perf_counter()
    session = session_of(model, threads)
    session.run(None, inputs)
    first_ms = 1000 * (time.perf_counter() - start)
    return {"ms": steady_ms(lambda: session.run(None, inputs)), "first_ms": first_ms}
