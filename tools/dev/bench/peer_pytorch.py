"""PyTorch's training step: its time, eager and compiled, and its memory. Also the gradients of its pools."""

import copy
import os
from collections.abc import Callable
from typing import Any

import torch
from measuring import SECONDS, Figures, added_mib, step_ms, times_ms
from networks import network
from workloads import MOMENTUM, RATE, WORKLOADS, Arrays, Workload


def configure(threads: int) -> None:
    torch.set_num_threads(threads)
    used = torch.backends.cpu.get_cpu_capability().lower()
    if used != os.environ.get("ATEN_CPU_CAPABILITY", used):
        raise RuntimeError(f"it runs {used}, not the instruction set that was forced")


def warmed_up_step(module: Any, examples: Arrays, autocast: bool = False) -> Callable[[], None]:
    x, labels = torch.from_numpy(examples["x"]), torch.from_numpy(examples["labels"])
    optimizer = torch.optim.SGD(module.parameters(), RATE, momentum=MOMENTUM)

    def step() -> None:
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.bfloat16, enabled=autocast):
            loss = torch.nn.functional.cross_entropy(module(x), labels)
        loss.backward()
        optimizer.step()

    step()
    return step


def eager(workload: Workload, autocast: bool, threads: int) -> Figures:
    """In the better of the two memory formats."""
    configure(threads)
    module = network(workload)
    formats = [torch.contiguous_format, torch.channels_last][: 2 if workload.takes_images else 1]
    copies = (copy.deepcopy(module).to(memory_format=each) for each in formats)
    return {"ms": min(step_ms(warmed_up_step(each, workload.examples(), autocast)) for each in copies)}


def compiled(workload: Workload, threads: int) -> Figures:
    """In channels-last, which the compiler gives to convolutions anyway."""
    configure(threads)
    module = network(workload).to(memory_format=torch.channels_last)
    # With dynamic threads, one cached compilation serves every count.
    module = torch.compile(module, options={"cpp.dynamic_threads": True})
    return {"ms": step_ms(warmed_up_step(module, workload.examples()))}


def pool_gradient(operator: str, side: int, padding: int, images: Any, channels_last: bool) -> Figures:
    """At stride 2. That of a maximum includes finding the winners, as regio's does."""
    configure(1)
    x = torch.from_numpy(images)
    x = (x.permute(0, 3, 1, 2) if channels_last else x).requires_grad_()
    is_max = operator == "MaxPool"
    pool = (
        torch.nn.MaxPool2d(side, 2, padding)
        if is_max
        else torch.nn.AvgPool2d(side, 2, padding, count_include_pad=False)
    )
    y = pool(x)
    arriving = torch.rand_like(y)
    return {"ms": min(times_ms(lambda: torch.autograd.grad(pool(x) if is_max else y, x, arriving, True), SECONDS, 2))}


def added_memory(workload: Workload) -> Figures:
    """Start-up includes a tiny step, which loads more of the library."""
    configure(1)
    module, tiny = network(workload), Workload(WORKLOADS[0].name, WORKLOADS[0].example, batch=1)
    warmed_up_step(network(tiny), tiny.examples())
    return {"mib": added_mib(module, lambda: step_ms(warmed_up_step(module, workload.examples())))}
