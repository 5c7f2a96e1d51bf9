"""The rules of measurement that every engine shares."""

import statistics
import time
from collections.abc import Callable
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


def require_agreement(engine: str, output: Any, expected: Any) -> None:
    if output.shape != expected.shape:
        raise ValueError(f"{engine}'s output has the shape {output.shape}, and ONNX Runtime's {expected.shape}")
    error = np.abs(output - expected).max() / np.abs(expected).max()
    if not error <= TOLERANCE:
        raise ValueError(f"{engine}'s output is off ONNX Runtime's by {error:.2g} of its largest value")
