"""regio's side of every measurement, taken through its programs."""

import json
import statistics
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from measuring import SECONDS, STEPS, Figures
from workloads import MOMENTUM, RATE, Arrays


@dataclass(frozen=True)
class Regio:
    binary: Path
    scratch: Path
    precision: str = "float32"

    def command(self, *words: object, under: Sequence[object] = ()) -> str:
        return self.plain_command(*words, "--precision", self.precision, under=under)

    def plain_command(self, *words: object, under: Sequence[object] = ()) -> str:
        line = [str(word) for word in (*under, self.binary, *words)]
        done = subprocess.run(line, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"`{' '.join(line)}` ended with status {done.returncode}: {done.stderr}")
        return done.stdout

    def saved(self, arrays: Arrays) -> Path:
        np.savez(self.scratch / "arrays.npz", **arrays)
        return self.scratch / "arrays.npz"

    def output(self, model: Path, inputs: Arrays) -> Any:
        self.command("run", model, "--inputs", self.saved(inputs), "--out", self.scratch / "outputs.npz")
        with np.load(self.scratch / "outputs.npz") as outputs:
            return outputs[outputs.files[0]]

    def bench(self, model: Path, inputs: Arrays, threads: int = 1, seconds: float = SECONDS) -> Any:
        """The report of `regio bench`, whose timed runs read and write buffers that already exist."""
        flags = ["--inputs", self.saved(inputs), "--threads", threads, "--seconds", seconds]
        return json.loads(self.command("bench", model, *flags, "--json"))

    def inference(self, model: Path, inputs: Arrays, threads: int = 1) -> Figures:
        report = self.bench(model, inputs, threads)
        return {"ms": report["median_ms"], "first_ms": report["first_ms"]}

    def gradient(self, model: Path) -> Figures:
        """Less the time to get new pages for the result, which a training step has in its arena."""
        timer = self.binary.with_name("time_gradient")
        report = json.loads(subprocess.run([timer, model], check=True, stdout=subprocess.PIPE).stdout)
        return {"ms": max(report["ms"] - report["baseline_ms"], 0)}

    def finetune(self, *words: object, under: Sequence[object] = ()) -> list[float]:
        """Gives the time of each step."""
        log = self.scratch / "log.jsonl"
        log.unlink(missing_ok=True)
        self.command("finetune", *words, "--log", log, under=under)
        records = [json.loads(line) for line in log.read_text().splitlines()]
        return [record["step_ms"] for record in records if "step_ms" in record]

    def steps_ms(self, model: Path, examples: Arrays, threads: int, under: Sequence[object] = ()) -> list[float]:
        """Trains on all the examples as one batch, and leaves out a first step that warms up."""
        files = ["--data", self.saved(examples), "--out", self.scratch / "tuned.onnx"]
        recipe = ["--optimizer", "sgd", "--schedule", "constant", "--lr", RATE, "--momentum", MOMENTUM]
        length = ["--batch", len(examples["labels"]), "--steps", STEPS + 1]
        return self.finetune(model, *files, *recipe, *length, "--threads", threads, under=under)[1:]

    def training(self, model: Path, examples: Arrays, threads: int) -> Figures:
        return {"ms": statistics.median(self.steps_ms(model, examples, threads))}

    def peak_mib(self, run_under: Callable[[Sequence[object]], object]) -> float:
        # The kernel's figure for a direct child would include the memory of this process.
        peak = self.scratch / "peak_kib"
        run_under(["/usr/bin/time", "--format", "%M", "--output", peak])
        return int(peak.read_text()) / 1024

    def peak_memory(self, model: Path, examples: Arrays) -> Figures:
        return {"mib": self.peak_mib(lambda timer: self.steps_ms(model, examples, 1, under=timer))}

    def memory_of_run(self, model: Path, inputs: Arrays) -> Figures:
        words = ["run", model, "--inputs", self.saved(inputs), "--out", self.scratch / "outputs.npz", "--threads", 1]
        peak = self.peak_mib(lambda timer: self.command(*words, under=timer))
        return {"mib": peak, "file_mib": model.stat().st_size / 2**20}
