"""Times regio beside PyTorch and ONNX Runtime, in turns, and prints the ratios as a Markdown table.

Needs torch, torchvision, timm, transformers, onnxscript and onnxruntime. Run nothing else meanwhile.
"""

import argparse
import copy
import json
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
from workloads import WORKLOADS, Workload

RATE = 1e-5
Timer = Callable[[], float]


def median_ms(work: Callable[[], object], runs: int) -> float:
    """Leaves out two runs that warm up."""
    times = []
    for _ in range(runs + 2):
        start = time.perf_counter()
        work()
        times.append(1000 * (time.perf_counter() - start))
    return statistics.median(times[2:])


class Contest:
    """One model at one number of threads."""

    def __init__(self, workload: Workload, threads: int, regio: Path, folder: Path) -> None:
        self.workload, self.threads, self.regio, self.folder = workload, threads, regio, folder
        self.file = workload.exported(folder)
        self.module = workload.module()
        np.savez(folder / "one.npz", **workload.inputs(1))
        np.savez(folder / "batch.npz", **workload.examples())

    def command(self, verb: str, *flags: object) -> str:
        words = [self.regio, verb, self.file, "--threads", self.threads, *flags]
        return subprocess.run([str(word) for word in words], check=True, capture_output=True, text=True).stdout

    def regio_step(self) -> float:
        log = self.folder / "log.jsonl"
        log.unlink(missing_ok=True)
        files = ["--data", self.folder / "batch.npz", "--out", self.folder / "tuned.onnx", "--log", log]
        recipe = ["--optimizer", "sgd", "--schedule", "constant", "--lr", RATE, "--momentum", 0.9]
        self.command("finetune", *files, *recipe, "--batch", self.workload.batch, "--steps", 6)
        records = [json.loads(line) for line in log.read_text().splitlines()]
        return statistics.median([float(record["step_ms"]) for record in records if "step_ms" in record][2:])

    def pytorch_step(self) -> float:
        """Eager, in the better of its two memory formats."""
        torch.set_num_threads(self.threads)
        formats = [torch.contiguous_format, torch.channels_last][: 2 if self.workload.takes_images else 1]
        return min(self.pytorch_step_of(copy.deepcopy(self.module).to(memory_format=each)) for each in formats)

    def pytorch_step_of(self, module: Any) -> float:
        x, labels = (torch.from_numpy(array) for array in self.workload.examples().values())
        optimizer = torch.optim.SGD(module.parameters(), RATE, momentum=0.9)

        def step() -> None:
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(module(x), labels).backward()
            optimizer.step()

        return median_ms(step, 4)

    def regio_run(self) -> float:
        return float(json.loads(self.command("bench", "--inputs", self.folder / "one.npz", "--json"))["median_ms"])

    def session(self) -> Any:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self.threads
        return onnxruntime.InferenceSession(self.file, options)

    def onnxruntime_run(self) -> float:
        session, inputs = self.session(), self.workload.inputs(1)
        return median_ms(lambda: session.run(None, inputs), 30)

    def regio_first_result(self) -> float:
        """The whole process, with its reading and writing of arrays."""
        flags = ["--inputs", self.folder / "one.npz", "--out", self.folder / "out.npz"]
        return median_ms(lambda: self.command("run", *flags), 1)

    def onnxruntime_first_result(self) -> float:
        """With the library already loaded."""
        inputs = self.workload.inputs(1)
        return median_ms(lambda: self.session().run(None, inputs), 1)

    def pairs(self) -> list[tuple[Timer, Timer]]:
        return [
            (self.pytorch_step, self.regio_step),
            (self.onnxruntime_run, self.regio_run),
            (self.onnxruntime_first_result, self.regio_first_result),
        ]


def best_in_turns(peer: Timer, ours: Timer, rounds: int) -> tuple[float, float]:
    theirs, mine = [], []
    for _ in range(rounds):
        theirs.append(peer())
        time.sleep(0.2)  # until the peer's workers stop spinning
        mine.append(ours())
    return min(theirs), min(mine)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help="names of models; all by default")
    parser.add_argument("--regio", type=Path, default=Path("build/bin/regio"))
    parser.add_argument("--folder", type=Path, default=Path("build/bench"), help="keeps the exported models")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=2)
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    chosen = [each for each in WORKLOADS if not arguments.models or each.name in arguments.models]
    if not chosen:
        parser.error(f"the models are {', '.join(each.name for each in WORKLOADS)}")

    print("| Model | Threads | Training step, PyTorch | Inference, ONNX Runtime | First result, ONNX Runtime |")
    print("| --- | --- | --- | --- | --- |")
    for threads in arguments.threads:
        ratios = []
        for workload in chosen:
            contest = Contest(workload, threads, arguments.regio, arguments.folder)
            times = [best_in_turns(peer, ours, arguments.rounds) for peer, ours in contest.pairs()]
            ratios.append([peer / ours for peer, ours in times])
            cells = [f"{peer / ours:.2f}x ({ours:.4g} ms)" for peer, ours in times]
            print(f"| {workload.name} | {threads} | {' | '.join(cells)} |", flush=True)
        means = [f"**{statistics.geometric_mean(column):.2f}x**" for column in zip(*ratios, strict=True)]
        print(f"| **Geometric mean** | {threads} | {' | '.join(means)} |")


if __name__ == "__main__":
    main()
