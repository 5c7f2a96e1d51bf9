"""The contests on whole models: training, inference and memory."""

from collections.abc import Iterator
from functools import partial

from isolation import isolated
from measuring import require_agreement
from results import Contest, row_of
from workbench import THREADS, Workbench


def training(peer: str, bench: Workbench) -> Iterator[Contest]:
    for workload in bench.workloads:
        model, examples = bench.exported(workload), workload.examples()
        step = {
            "PyTorch": partial(isolated, "peer_pytorch", "eager", workload),
            "torch.compile": partial(isolated, "peer_pytorch", "compiled", workload),
            "MNN": partial(isolated, "peer_mnn", "training", model, examples),
        }[peer]
        yield {
            row_of(workload.name, threads): {
                peer: partial(step, threads),
                "regio": partial(bench.regio.training, model, examples, threads),
            }
            for threads in THREADS
        }


def inference(bench: Workbench) -> Iterator[Contest]:
    for workload in bench.workloads:
        model, inputs = bench.exported(workload), workload.inputs(1)
        expected = isolated("peer_onnxruntime", "output", model, inputs)
        require_agreement("regio", bench.regio.output(model, inputs), expected)
        yield {
            row_of(workload.name, threads): {
                "ONNX Runtime": partial(isolated, "peer_onnxruntime", "inference", model, inputs, threads),
                "regio": partial(bench.regio.inference, model, inputs, threads),
                "OpenVINO": partial(isolated, "peer_openvino", "inference", model, inputs, threads, expected),
                "MNN": partial(isolated, "peer_mnn", "inference", model, inputs, threads, expected),
            }
            for threads in THREADS
        }


def memory(bench: Workbench) -> Iterator[Contest]:
    for workload in bench.workloads:
        yield {
            workload.name: {
                "PyTorch": partial(isolated, "peer_pytorch", "added_memory", workload),
                "regio": partial(bench.regio.peak_memory, bench.exported(workload), workload.examples()),
            }
        }
