"""regio's side of the measurements on language models, each command in its default precision."""

import json
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from language_workloads import ADAPTED, NEW_TOKENS, RANK, RATE
from measuring import Figures
from regio_cli import Regio

Rows = Sequence[dict[str, Any]]  # of a JSON Lines file


@dataclass(frozen=True)
class LanguageRegio:
    regio: Regio
    model: Path

    @property
    def adapter(self) -> Path:
        return self.regio.scratch / "adapter.safetensors"

    def saved(self, rows: Rows) -> Path:
        path = self.regio.scratch / "rows.jsonl"
        path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
        return path

    def tokenized(self, rows: Rows) -> Rows:
        lines = self.regio.plain_command("tokenize", self.model.parent, "--data", self.saved(rows))
        return [json.loads(line) for line in lines.splitlines()]

    def finetune(self, rows: Rows, precision: str, *flags: object, under: Sequence[object] = ()) -> list[float]:
        """Writes the adapter, and gives the time of each step."""
        lora = ["--lora", RANK, "--lora-on", "|".join(ADAPTED), "--lr", RATE, "--save-adapter", self.adapter]
        regio = replace(self.regio, precision=precision)
        return regio.finetune(self.model, "--data", self.saved(rows), *lora, *flags, under=under)

    def training(self, rows: Rows, steps: int, *flags: object) -> Figures:
        """Trains on all the rows as one batch, and leaves out a first step that warms up."""
        flags = ("--batch", len(rows), "--steps", 1 + steps, "--threads", 1, *flags)
        times: list[float] = []
        mib = self.regio.peak_mib(lambda timer: times.extend(self.finetune(rows, "mixed", *flags, under=timer)))
        return {"ms": statistics.median(times[1:]), "mib": mib}

    def loss(self, rows: Rows, *flags: object) -> Figures:
        report = json.loads(self.regio.command("eval", self.model, "--data", self.saved(rows), *flags, "--json"))
        return {"loss": report["loss"]}

    def generation(self, prompt: str, threads: int) -> Figures:
        flags = ["--raw", "--prompt", prompt, "--max-tokens", NEW_TOKENS, "--temperature", 0, "--threads", threads]
        report = json.loads(self.regio.command("generate", self.model, *flags, "--json"))
        if len(report["tokens"]) < NEW_TOKENS // 4:
            raise ValueError(f"regio's answer is too short to time: {report['text']!r}")
        return {"first_ms": report["first_ms"], "token_ms": report["token_ms"]}
