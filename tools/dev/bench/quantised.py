"""The contests on int8, 4-bit and float16 files: inference, and the memory that it takes."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from isolation import isolated
from results import Contest, row_of
from workbench import THREADS, Workbench
from workloads import Workload, name_of

ROWS = 8  # of calibration, and of the check on the error
ERROR_RATIO = 1.5  # by which regio may be further from the float model than ONNX Runtime is


def files(bench: Workbench) -> Iterator[tuple[Workload, str, Path]]:
    for workload in bench.workloads:
        for form in workload.forms:
            path = bench.cache / f"{workload.name}.{form}.onnx"
            if not path.exists():
                isolated("quantiser", "write", bench.exported(workload), form, workload.inputs(ROWS), path)
            yield workload, name_of(workload, form), path


def require_like_error(bench: Workbench, workload: Workload, model: Path) -> None:
    """Engines round differently, so each is held against the float model."""
    inputs = workload.inputs(ROWS)
    exact = isolated("peer_onnxruntime", "output", bench.exported(workload), inputs)
    theirs = np.linalg.norm(isolated("peer_onnxruntime", "output", model, inputs) - exact)
    ours = np.linalg.norm(bench.regio.output(model, inputs) - exact)
    if not ours <= ERROR_RATIO * theirs + 1e-3 * np.linalg.norm(exact):
        raise ValueError(f"on {model.name}, regio is {ours:.3g} from the float model, and ONNX Runtime {theirs:.3g}")


def inference(bench: Workbench) -> Iterator[Contest]:
    for workload, name, model in files(bench):
        require_like_error(bench, workload, model)
        inputs = workload.inputs(1)
        yield {
            row_of(name, threads): {
                "ONNX Runtime": partial(isolated, "peer_onnxruntime", "inference", model, inputs, threads),
                "regio": partial(bench.regio.inference, model, inputs, threads),
                "OpenVINO": partial(isolated, "peer_openvino", "inference", model, inputs, threads),
            }
            for threads in THREADS
        }


def memory(bench: Workbench) -> Iterator[Contest]:
    for workload, name, model in files(bench):
        yield {name: {"regio": partial(bench.regio.memory_of_run, model, workload.inputs(1))}}
