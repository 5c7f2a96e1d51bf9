"""The contests on whole models: training, inference and memory."""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from isolation import isolated
from measuring import require_agreement
from results import Contest, row_of
from workbench import THREADS, Workbench


def multiplies_bfloat16() -> bool:
    flags = Path("/proc/cpuinfo").read_text().split()
    return os.environ.get("ONEDNN_MAX_CPU_ISA") != "AVX2" and not {"avx512_bf16", "amx_bf16", "bf16"}.isdisjoint(flags)


def training(peer: str, bench: Workbench) -> Iterator[Contest]:
    """Only eager PyTorch meets both precisions; the other peers meet float32."""
    peers, regios = [peer], {"regio": bench.regio}
    if peer == "PyTorch":
        peers += ["autocast"] if multiplies_bfloat16() else []
        regios = bench.regios()
    for workload in bench.workloads:
        model, examples = bench.exported(workload), workload.examples()
        steps = {
            "PyTorch": partial(isolated, "peer_pytorch", "eager", workload, False),
            "autocast": partial(isolated, "peer_pytorch", "eager", workload, True),
            "torch.compile": partial(isolated, "peer_pytorch", "compiled", workload),
            "MNN": partial(isolated, "peer_mnn", "training", model, examples),
        }
        yield {
            row_of(workload.name, threads): {
                **{name: partial(steps[name], threads) for name in peers},
                **{name: partial(regio.training, model, examples, threads) for name, regio in regios.items()},
            }
            for threads in THREADS
        }


def inference(bench: Workbench) -> Iterator[Contest]:
    openvinos = {"OpenVINO": "f32"} | ({"OpenVINO in bfloat16": "bf16"} if multiplies_bfloat16() else {})
    for workload in bench.workloads:
        model, inputs = bench.exported(workload), workload.inputs(1)
        expected = isolated("peer_onnxruntime", "output", model, inputs)
        require_agreement("regio", bench.regio.output(model, inputs), expected)
        yield {
            row_of(workload.name, threads): {
                "ONNX Runtime": partial(isolated, "peer_onnxruntime", "inference", model, inputs, threads),
                **{name: partial(regio.inference, model, inputs, threads) for name, regio in bench.regios().items()},
                **{
                    name: partial(isolated, "peer_openvino", "inference", model, inputs, threads, expected, precision)
                    for name, precision in openvinos.items()
                },
                "MNN": partial(isolated, "peer_mnn", "inference", model, inputs, threads, expected),
            }
            for threads in THREADS
        }


def memory(bench: Workbench) -> Iterator[Contest]:
    for workload in bench.workloads:
        model, examples = bench.exported(workload), workload.examples()
        yield {
            workload.name: {
                "PyTorch": partial(isolated, "peer_pytorch", "added_memory", workload),
                **{name: partial(regio.peak_memory, model, examples) for name, regio in bench.regios().items()},
            }
        }
