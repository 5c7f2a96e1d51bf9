"""The forms in which apps ship a model, as ONNX Runtime's own tools write them."""

import logging
from pathlib import Path

import onnx
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers.float16 import convert_float_to_float16
from workloads import Arrays

# Weights take seven bits, since ONNX Runtime's AVX2 kernels saturate on eight.
SEVEN_BITS = {"reduce_range": True}
INT8_ACTIVATIONS = 4  # MatMulNBits' accuracy_level


class Calibration:
    def __init__(self, inputs: Arrays) -> None:
        self.batches = [inputs]

    def get_next(self) -> Arrays | None:
        return self.batches.pop() if self.batches else None


def write(source: Path, form: str, calibration: Arrays, path: Path) -> None:
    logging.disable(logging.WARNING)
    model = onnx.load(source)
    model.graph.ClearField("value_info")  # the quantiser transposes weights, but not their shape hints
    if form == "float16":
        onnx.save(convert_float_to_float16(model, keep_io_types=True), path)
    elif form == "4-bit":
        blocks = MatMulNBitsQuantizer(model, block_size=32, is_symmetric=True, accuracy_level=INT8_ACTIVATIONS)
        blocks.process()
        onnx.save(blocks.model.model, path)
    elif form == "dynamic":
        quantization.quantize_dynamic(model, path, **SEVEN_BITS)
    else:
        formats = {"qdq": quantization.QuantFormat.QDQ, "qoperator": quantization.QuantFormat.QOperator}
        settings = {"per_channel": form == "qdq", "activation_type": quantization.QuantType.QUInt8, **SEVEN_BITS}
        quantization.quantize_static(model, path, Calibration(calibration), formats[form], **settings)
