"""OpenVINO's inference on the CPU."""

import importlib
import sys
import time
from pathlib import Path
from typing import Any

from measuring import Figures, require_agreement, steady_ms
from workloads import Arrays


def request_of(core: Any, model: Path, inputs: Arrays, threads: int, precision: str) -> Any:
    try:
        network = core.read_model(model)
    except RuntimeError as error:  # the first lines only say where it was thrown
        raise ValueError(f"it cannot read the file: {str(error).strip().splitlines()[-1].lstrip('- ')}") from error
    network.reshape({name: array.shape for name, array in inputs.items()})  # it is slower on open shapes
    settings = {
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": precision,
        "ENABLE_CPU_PINNING": False,
        "ENABLE_HYPER_THREADING": True,  # it would not use two virtual cores of one real one
    }
    return core.compile_model(network, "CPU", settings).create_infer_request()


def inference(model: Path, inputs: Arrays, threads: int, expected: Any = None, precision: str = "f32") -> Figures:
    """Left to itself, it takes "bf16" where the processor has that. Only float32 is held to the expected output."""
    sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]  # its converter reports each import
    core = importlib.import_module("openvino").Core()
    core.get_property("CPU", "FULL_DEVICE_NAME")  # loads the plug-in
    start = time.perf_counter()
    request = request_of(core, model, inputs, threads, precision)
    output = request.infer(inputs)[0]
    first_ms = 1000 * (time.perf_counter() - start)
    if expected is not None and precision == "f32":
        require_agreement("OpenVINO", output, expected)
    return {"ms": steady_ms(lambda: request.infer(inputs, share_inputs=True)), "first_ms": first_ms}
