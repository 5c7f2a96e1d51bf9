"""What the sections of the benchmark work with."""

from dataclasses import dataclass, replace
from pathlib import Path

import onnx
from isolation import isolated
from regio_cli import Regio
from workloads import Arrays, Workload

ROOT = Path(__file__).resolve().parents[3]
THREADS = (1, 2)


@dataclass(frozen=True)
class Workbench:
    regio: Regio
    cache: Path
    workloads: list[Workload]

    def regios(self) -> dict[str, Regio]:
        """Each precision, by the name of its results."""
        return {"regio": self.regio, "regio mixed": replace(self.regio, precision="mixed")}

    def exported(self, workload: Workload) -> Path:
        path = self.cache / f"{workload.name}.onnx"
        if not path.exists():
            print(f"exporting {path}", flush=True)
            isolated("networks", "export", workload, path)
        return path

    def written(self, name: str, nodes: str, inputs: Arrays, weights: Arrays, rank: int = 2) -> Path:
        """A float model from nodes in ONNX's text syntax. Its output is `y`, with `rank` axes."""
        ports = ", ".join(f"float{list(array.shape)} {port}" for port, array in inputs.items())
        unknown = ",".join("?" * rank)
        graph = f"g ({ports}) => (float[{unknown}] y) {{ {nodes} }}"
        model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> {graph}')
        model.graph.initializer.extend(onnx.numpy_helper.from_array(array, key) for key, array in weights.items())
        path = self.regio.scratch / f"{name}.onnx"
        onnx.save(model, path)
        return path
