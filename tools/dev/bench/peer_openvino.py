"""OpenVINO's inference on the CPU, at the precision of the file."""

import importlib
import sys
from pathlib import Path
from typing import Any

from measuring import Figures, require_agreement, steady_ms
from workloads import Arrays


def request_of(model: Path, inputs: Arrays, threads: int) -> Any:
    sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]  # its converter reports each import
    core = importlib.import_module("openvino").Core()
    try:
        network = core.read_model(model)
    except RuntimeError as error:  # the first lines only say where it was thrown
        raise ValueError(f"it cannot read the file: {str(error).strip().splitlines()[-1].lstrip('- ')}") from error
    network.reshape({name: array.shape for name, array in inputs.items()})  # it is slower on open shapes
    settings = {
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",  # it would take bfloat16 where the processor has that
        "ENABLE_CPU_PINNING": False,
        "ENABLE_HYPER_THREADING": True,  # it would not use two virtual cores of one real one
    }
    return core.compile_model(network, "CPU", settings).create_infer_request()


def inference(model: Path, inputs: Arrays, threads: int, expected: Any = None) -> Figures:
    request = request_of(model, inputs, threads)
    if expected is not None:
        require_agreement("OpenVINO", request.infer(inputs)[0], expected)
    return {"ms": steady_ms(lambda: request.infer(inputs, share_inputs=True))}
