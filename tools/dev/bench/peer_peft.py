"""PEFT's LoRA step in float32, on one thread: its time and its memory."""

import statistics
from collections.abc import Callable
from pathlib import Path
from typing import Any

import peft
import torch
import transformers
from language_workloads import ADAPTED, RANK, RATE
from measuring import Figures, added_mib, times_ms

IGNORED = -100  # the label of a token that does not train


def lora_step(model: Any, rows: list[dict[str, Any]]) -> Callable[[], None]:
    """On rows of `regio tokenize`. Like regio, it computes no logits for the prompt."""
    ids = torch.nn.utils.rnn.pad_sequence([torch.tensor(row["ids"]) for row in rows], batch_first=True)
    masks = [torch.tensor(row.get("trains", [True] * len(row["ids"])), dtype=torch.bool) for row in rows]
    trains = torch.nn.utils.rnn.pad_sequence(masks, batch_first=True)[:, 1:]
    predicting = trains.any(0).nonzero().flatten()
    labels = ids[:, 1:].masked_fill(~trains, IGNORED)[:, predicting]
    optimizer = torch.optim.AdamW([weight for weight in model.parameters() if weight.requires_grad], RATE)

    def step() -> None:
        # The padding is on the right, where causal attention needs no mask to hide it.
        logits = model(ids, use_cache=False, logits_to_keep=predicting).logits
        torch.nn.functional.cross_entropy(logits.flatten(0, 1), labels.flatten(), ignore_index=IGNORED).backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def training(source: Path, rows: list[dict[str, Any]], steps: int) -> Figures:
    """Start-up includes a tiny step, which loads more of the library."""
    torch.set_num_threads(1)
    transformers.logging.disable_progress_bar()
    base = transformers.AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32)
    model = peft.get_peft_model(base, peft.LoraConfig(r=RANK, lora_alpha=2 * RANK, target_modules=ADAPTED))
    lora_step(model, [{"ids": [1, 2]}])()
    step, times = lora_step(model, rows), list[float]()
    mib = added_mib(model, lambda: times.extend(times_ms(step, 0, 1 + steps)))
    return {"ms": statistics.median(times[1:]), "mib": mib}
