"""Finds and judges ONNX's own cases."""

import re
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

SUITES = [("node", 1300), ("pytorch-converted", 80), ("pytorch-operator", 35), ("simple", 10)]
CASES = Path(onnx.__file__).parent / "backend/test/data"
TYPES = "FLOAT16 FLOAT DOUBLE INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64 BOOL"
HELD_TYPES = {TensorProto.DataType.Value(name) for name in TYPES.split()}
LEFT_OUT = [
    # The stored answers come from NumPy's random numbers.
    "training_dropout|bernoulli",
    # Text and encoded images.
    "tfidfvectorizer|image_decoder",
    # The stored answers contradict the specification: int8 results wrap instead of saturating, and the indices of
    # MaxUnpool are read against the wrong shape.
    r"qlinearmatmul_\dD_int8_|maxunpool_export_with_output_shape",
    # The stored answers divide by a length that is no integer, unlike PyTorch and ONNX Runtime.
    "resize_downsample_scales_(linear|cubic)_align_corners",
    # ONNX's text has since put the cap before the mask, and changed the scores that mode 1 shows.
    "attention_.*qk_matmul_(bias|softcap)(?!.*expanded)",
]


def in_scope(name, graph):
    holds_types = all(port.type.tensor_type.elem_type in HELD_TYPES for port in [*graph.input, *graph.output])
    is_standard = all(node.domain in ("", "ai.onnx") for node in graph.node)
    return holds_types and is_standard and not re.search("|".join(LEFT_OUT), name)


def arrays_in(folder, role):
    folder = folder / "test_data_set_0"
    count = len(list(folder.glob(f"{role}_*.pb")))
    return [numpy_helper.to_array(onnx.load_tensor(folder / f"{role}_{k}.pb")) for k in range(count)]


def cases_of(suite):
    """The folder and the model of each case in scope."""
    cases = [(folder, onnx.load(folder / "model.onnx")) for folder in sorted((CASES / suite).iterdir())]
    return [(folder, model) for folder, model in cases if in_scope(folder.name, model.graph)]


def check(folder, outputs):
    inputs, expected = arrays_in(folder, "input"), arrays_in(folder, "output")
    has_halves = any(array.dtype == np.float16 for array in [*inputs, *expected])
    relative, absolute = (5e-3, 1e-3) if has_halves else (1e-3, 1e-5)
    for got, wanted in zip(outputs, expected, strict=True):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(got, wanted, rtol=relative, atol=absolute)
        else:
            np.testing.assert_array_equal(got, wanted)
