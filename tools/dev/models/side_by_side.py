"""What the worked examples share: calling regio, and its default optimiser and schedule restated in PyTorch."""

import json
import math
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

BATCH = 16


@dataclass
class Outcome:
    score: float
    median_step_ms: float


def regio(program: str, *arguments: object) -> Any:
    """Runs a command, showing it and its progress, and returns its JSON."""
    command = [program, *map(str, arguments), "--json"]
    print("$", " ".join(command), flush=True)
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def median_step_ms(log: str) -> float:
    records = map(json.loads, log.splitlines())
    return float(torch.tensor([record["step_ms"] for record in records if "step_ms" in record]).median())


def default_recipe(
    module: torch.nn.Module,
    groups: Sequence[tuple[list[torch.nn.Parameter], float]],
    inputs: Sequence[torch.Tensor],
    labels: torch.Tensor,
    steps: int,
) -> float:
    """AdamW at each group's rate, with a warm-up, a cosine and clipping. Returns the median time of a step in ms."""
    optimizer = torch.optim.AdamW([{"params": weights, "lr": rate} for weights, rate in groups])
    warm = steps // 10
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda t: (t + 1) / warm if t < warm else (1 + math.cos(math.pi * (t - warm) / (steps - warm))) / 2
    )
    batches: list[torch.Tensor] = []
    times = []
    for _ in range(steps):
        batches = batches or list(torch.randperm(len(labels)).split(BATCH))
        rows = batches.pop(0)
        batch = [tensor[rows] for tensor in inputs]
        start = time.perf_counter()
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(module(*batch), labels[rows]).backward()
        torch.nn.utils.clip_grad_norm_([weight for weights, _ in groups for weight in weights], 1.0)
        optimizer.step()
        schedule.step()
        times.append(1000 * (time.perf_counter() - start))
    return float(torch.tensor(times).median())


def new_head(features: int, classes: int) -> torch.nn.Linear:
    """A layer that starts as regio's new heads do."""
    head = torch.nn.Linear(features, classes)
    torch.nn.init.uniform_(head.weight, -0.1 / math.sqrt(features), 0.1 / math.sqrt(features))
    torch.nn.init.zeros_(head.bias)
    return head


@torch.no_grad()
def accuracy(predict: Callable[..., torch.Tensor], inputs: Sequence[torch.Tensor], labels: torch.Tensor) -> float:
    scores = torch.cat([predict(*batch) for batch in zip(*(tensor.split(50) for tensor in inputs), strict=True)])
    return float((scores.argmax(1) == labels).float().mean())


def compare(ours: Outcome, theirs: Outcome) -> int:
    """Prints both, and returns the exit status: 1 if regio is more than two points behind."""
    for name, outcome in (("regio, mixed", ours), ("PyTorch, float32", theirs)):
        print(f"{name:16} held-out accuracy {outcome.score:.1%}, median step {outcome.median_step_ms:.0f} ms")
    return int(ours.score < theirs.score - 0.02)
