"""Measures regio on language models beside PEFT, ONNX Runtime GenAI and llama.cpp, in turns, for docs/performance.md.

Needs the packages of language-requirements.txt in this folder. Run nothing else meanwhile.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import page
from isolation import isolated
from language_workloads import LANGUAGE_MODELS, LanguageModel, chats, passages, tokenizer_of
from measuring import STEPS, Figures
from regio_cli import Regio
from regio_language import LanguageRegio, Rows
from results import Contest, Results, row_of
from tables import amount, at_each_count, by_model, failures, figure_of, markdown, times
from workbench import ROOT, THREADS

PROMPT_TOKENS = (130, 1100)
SYSTEM_PROMPT_TOKENS = 200
LOSS_STEPS, LOSS_BATCH, LOSS_ROW_TOKENS, HELD_OUT_ROWS = 200, 2, 48, 128
GENERATORS = dict.fromkeys(["ONNX Runtime GenAI", "llama.cpp"], "generate")


@dataclass(frozen=True)
class Files:
    """A model in each engine's form, fetched or converted on first use."""

    model: LanguageModel
    cache: Path

    @cached_property
    def checkpoint(self) -> Path:
        from huggingface_hub import snapshot_download  # here, since each peer's process imports this file again

        return Path(snapshot_download(self.model.repository, allow_patterns=["*.json", "model.safetensors"]))

    def built(self, peer: str, suffix: str) -> Path:
        path = self.cache / f"{self.model.name}{suffix}"
        if not path.exists():
            print(f"building {path}", flush=True)
            isolated(peer, "build", self.checkpoint, path)
        return path

    def onnx(self) -> Path:
        return self.built("peer_genai", "-int4") / "model.onnx"

    def gguf(self) -> Path:
        return self.built("peer_llama_cpp", "-Q4_0.gguf")


def text_rows(files: Files, length: int, count: int) -> Rows:
    return [{"text": text} for text in passages(files.onnx(), length, count)]


def lora_steps(files: Files, regio: LanguageRegio) -> Iterator[Contest]:
    def contest(batch: str, rows: Rows, steps: int, budget_mib: int | None = None) -> Contest:
        ours = partial(regio.training, rows, steps)
        peft = partial(isolated, "peer_peft", "training", files.checkpoint, regio.tokenized(rows), steps)
        engines = {"PEFT": peft, "regio": ours}
        if budget_mib:
            engines[f"regio in {budget_mib} MiB"] = partial(ours, "--memory-budget", f"{budget_mib}MiB")
        return {f"{files.model.name}, {batch}": dict(engines)}

    yield contest("256 tokens", text_rows(files, 256, 1), STEPS, files.model.budget_mib)
    # One step of these takes the peer as long as all those above.
    yield contest("1,024 tokens", text_rows(files, 1024, 1), 1)
    yield contest("8 chats with one system prompt", chats(passages(files.onnx(), SYSTEM_PROMPT_TOKENS, 1)[0]), 1)


def prompted(model: LanguageModel, length: int) -> str:
    return f"{model.name}, after {length:,} tokens"


def generation(files: Files, regio: LanguageRegio) -> Iterator[Contest]:
    for length in PROMPT_TOKENS:
        [prompt] = passages(files.onnx(), length, 1)
        ids = tokenizer_of(files.onnx()).encode(prompt).ids
        yield {
            row_of(prompted(files.model, length), threads): {
                "ONNX Runtime GenAI": partial(isolated, "peer_genai", "generation", files.onnx(), ids, threads),
                "regio": partial(regio.generation, prompt, threads),
                "llama.cpp": partial(isolated, "peer_llama_cpp", "generation", files.gguf(), ids, threads),
            }
            for threads in THREADS
        }


def held_out_loss(files: Files, regio: LanguageRegio) -> Iterator[Contest]:
    """Both precisions see the same rows in the same order, each once, and are judged in float32."""
    if files.model != LANGUAGE_MODELS[0]:
        return
    rows = text_rows(files, LOSS_ROW_TOKENS, HELD_OUT_ROWS + LOSS_STEPS * LOSS_BATCH)
    held_out, seen = rows[:HELD_OUT_ROWS], rows[HELD_OUT_ROWS:]

    def tuned(precision: str) -> Figures:
        regio.finetune(seen, precision, "--steps", LOSS_STEPS, "--batch", LOSS_BATCH)
        return regio.loss(held_out, "--adapter", regio.adapter)

    runs = {precision: partial(tuned, precision) for precision in ("float32", "mixed")}
    yield {files.model.name: {"untuned": partial(regio.loss, held_out), **runs}}


def lora_table(results: Results) -> str:
    def cells(row: str, ours: str) -> list[str]:
        step, peak = (results.best("lora", row, ours, figure) for figure in ("ms", "mib"))
        speed, memory = (results.ratio("lora", row, "PEFT", figure, ours) for figure in ("ms", "mib"))
        return [row + ours.removeprefix("regio"), amount(step, "ms"), times(speed), amount(peak, "MiB"), times(memory)]

    rows = [
        cells(row, ours)
        for row, engines in results.sections.get("lora", {}).items()
        for ours in engines
        if ours != "PEFT"
    ]
    header = ["A LoRA step of", "regio, mixed", "PEFT, float32", "regio's peak", "PEFT's peak"]
    return markdown(header, rows) + failures(results, {"PEFT": "lora"})


def generation_table(results: Results) -> str:
    figures = {"First token": "first_ms", "Later tokens": "token_ms"}
    return by_model(
        [prompted(model, length) for model in LANGUAGE_MODELS for length in PROMPT_TOKENS],
        {f"{name}, 1 thread": figure_of(results, "generate", "regio", key, "ms") for name, key in figures.items()},
        *(at_each_count(results, f"{name}: speed", GENERATORS, figure=key) for name, key in figures.items()),
    ) + failures(results, GENERATORS)


def loss_table(results: Results) -> str:
    rows = []
    for row in results.rows("loss"):
        before, exact, mixed = (results.entry("loss", row, run)[0]["loss"] for run in ("untuned", "float32", "mixed"))
        rows.append([row, f"{before:.4f}", f"{exact:.4f}", f"{mixed:.4f}", f"{mixed / exact - 1:+.2%}"])
    return markdown(["Held-out loss", "Untuned", "Tuned in float32", "Tuned in mixed", "Difference"], rows)


# The contests of each section, and its usual number of rounds.
SECTIONS: dict[str, tuple[Callable[[Files, LanguageRegio], Iterator[Contest]], int]] = {
    "lora": (lora_steps, 1),
    "generate": (generation, 2),
    "loss": (held_out_loss, 1),
}
TABLES: dict[str, Callable[[Results], str]] = {
    "LoRA step": lora_table,
    "generation": generation_table,
    "held-out loss": loss_table,
}


def parsed_arguments() -> argparse.Namespace:
    sizes = [model.size for model in LANGUAGE_MODELS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sections", nargs="*", choices=SECTIONS, default=list(SECTIONS), help="none: the page")
    parser.add_argument("--models", nargs="+", choices=sizes, default=sizes, help=f"loss takes only {sizes[0]}")
    parser.add_argument("--rounds", type=int, help="turns of each engine; 1 or 2 by default, by section")
    parser.add_argument("--regio", type=Path, default=ROOT / "build/bin/regio")
    parser.add_argument("--folder", type=Path, default=ROOT / "build/bench", help="keeps the models and language.json")
    parser.add_argument("--page", type=Path, default=ROOT / "docs/performance.md")
    arguments = parser.parse_args()
    if arguments.rounds is not None and arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    if arguments.sections and not arguments.regio.is_file():
        parser.error(f"there is no file {arguments.regio}")
    return arguments


def main() -> None:
    arguments = parsed_arguments()
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # or GenAI reports its use
    if "generate" in arguments.sections and (missing := isolated("peer_llama_cpp", "missing_instructions")):
        raise SystemExit(
            f"llama.cpp was built without this processor's {', '.join(missing)}, so it is no fair peer. "
            "Compile it as language-requirements.txt says."
        )
    folder = arguments.folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    results = Results(folder / "language.json")
    models = [Files(model, folder) for model in LANGUAGE_MODELS if model.size in arguments.models]
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        regio = Regio(arguments.regio.resolve(), Path(scratch))
        for section in arguments.sections:
            (contests, rounds), start = SECTIONS[section], time.monotonic()
            for files in models:
                for contest in contests(files, LanguageRegio(regio, files.onnx())):
                    results.measure(section, contest, arguments.rounds or rounds)
            print(f"{section} took {time.monotonic() - start:.0f} s", flush=True)
    page.rewrite(arguments.page, TABLES, results)


if __name__ == "__main__":
    main()
