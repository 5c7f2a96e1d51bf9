"""The rules of measurement that every engine shares."""

import ctypes
import gc
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

Figures = dict[str, float]  # of one measurement; in each, lower is better
Measure = Callable[[], Figures]

STEPS = 3  # timed training steps, after one that warms up
SECONDS = 0.5  # of timed inference, after a fifth as long that warms up
TOLERANCE = 1e-3  # of the largest output; MNN's approximate GELU takes a third of it


class PeerFailure(Exception):
    """Leaves a dash in the table, with this reason."""


def elapsed_ms(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - start)


def times_ms(work: Callable[[], object], seconds: float, least: int) -> list[float]:
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < least or time.perf_counter() < end:
        times.append(elapsed_ms(work))
    return times


def steady_ms(run: Callable[[], object]) -> float:
    """Times inference as `regio bench` does."""
    times_ms(run, SECONDS / 5, 1)
    return statistics.median(times_ms(run, SECONDS, 3))


def step_ms(warmed_up_step: Callable[[], object]) -> float:
    return statistics.median(times_ms(warmed_up_step, 0, STEPS))


def generation_ms(tokens: Iterator[int], count: int) -> Figures:
    """Times as `regio generate` does, so `tokens` must load its model only when asked for the first."""
    first, *later = times_ms(lambda: next(tokens), 0, count)
    return {"first_ms": first, "token_ms": statistics.mean(later)}


def own_status_mib(field: str) -> float:
    fields = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(fields[field].removesuffix("kB")) / 1024


def added_mib(module: Any, train: Callable[[], object]) -> float:
    """The weights of a PyTorch module, and all that training it adds to this process."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # freed memory that stayed resident would hide what training takes
    Path("/proc/self/clear_refs").write_text("5")  # the peak counts from here
    before = own_status_mib("VmRSS")
    train()
    weights: int = sum(weight.nbytes for weight in module.parameters())
    return own_status_mib("VmHWM") - before + weights / 2**20


def require_agreement(engine: str, output: Any, expected: Any) -> None:
    if output.shape != expected.shape:
        raise ValueError(f"{engine}'s output has the shape {output.shape}, and ONNX Runtime's {expected.shape}")
    error = np.abs(output - expected).max() / np.abs(expected).max()
    if not error <= TOLERANCE:
        raise ValueError(f"{engine}'s output is off ONNX Runtime's by {error:.2g} of its largest value")
