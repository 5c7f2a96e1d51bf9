"""The `onnx.backend` interface, through which ONNX's own test runner drives regio. It needs the onnx package."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend import base

from regio import Model, Runner, UnsupportedError


class Prepared(base.BackendRep):
    def __init__(self, model: onnx.ModelProto, threads: int = 0) -> None:
        self._model = Model.from_bytes(model.SerializeToString())
        self._runner = Runner(self._model, threads=threads)

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes arrays by name or in the order of the inputs. Gives the outputs by position, and by name."""
        if not isinstance(inputs, Mapping | np.ndarray):
            inputs = dict(zip((spec.name for spec in self._model.inputs), inputs, strict=True))
        results = self._runner.run(inputs)
        names = [spec.name for spec in self._model.outputs]
        return base.namedtupledict("Outputs", names)(*(results[name] for name in names))


class Backend(base.Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> Prepared:
        if not cls.supports_device(device):
            raise UnsupportedError(f"regio runs on the CPU, not on {device}")
        return Prepared(model, kwargs.get("threads", 0))

    @classmethod
    def run_node(
        cls, node: onnx.NodeProto, inputs: Any, device: str = "CPU", outputs_info: Any = None, **kwargs: Any
    ) -> tuple[Any, ...]:
        arrays = dict(zip(filter(None, node.input), inputs, strict=True))
        graph = helper.make_graph(
            [node],
            "node",
            [helper.make_empty_tensor_value_info(name) for name in arrays],
            [helper.make_empty_tensor_value_info(name) for name in node.output if name],
        )
        opset = helper.make_opsetid("", kwargs.get("opset_version", min(onnx.defs.onnx_opset_version(), _NEWEST_OPSET)))
        return cls.prepare(helper.make_model(graph, opset_imports=[opset]), device, **kwargs).run(arrays)


_NEWEST_OPSET = 27

prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
