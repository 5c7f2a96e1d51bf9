"""Pretrained all-MiniLM-L6-v2 learns the topic of short texts with LoRA, in regio and in PyTorch.

The texts, and their topics, are those of the fortune-mod collection, which Debian packages as fortunes. Needs torch and
transformers.
"""

import argparse
import json
import random
import sys
from pathlib import Path

import torch
import transformers
from huggingface_hub import snapshot_download
from side_by_side import Outcome, accuracy, compare, default_recipe, median_step_ms, new_head, regio

FORTUNES = Path("/usr/share/games/fortunes")
TOPICS = ["computers", "food", "law", "politics", "science", "startrek"]
PRETRAINED = "sentence-transformers/all-MiniLM-L6-v2"
INPUTS = ["input_ids", "attention_mask", "token_type_ids"]
TOKENS, TRAINING_EXAMPLES, RANK = 48, 800, 8


def write_data(folder: Path) -> None:
    examples = [
        {"text": " ".join(text.split()), "label": topic}
        for topic in TOPICS
        for text in (FORTUNES / topic).read_text(errors="replace").split("\n%\n")
        if text.strip()
    ]
    random.Random(0).shuffle(examples)
    for name, part in (("train", examples[:TRAINING_EXAMPLES]), ("test", examples[TRAINING_EXAMPLES:])):
        (folder / f"{name}.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in part))


def read_data(path: Path) -> tuple[list[torch.Tensor], torch.Tensor]:
    rows = [json.loads(line) for line in path.read_text().splitlines()]
    tokenizer = transformers.AutoTokenizer.from_pretrained(PRETRAINED)
    texts = [row["text"] for row in rows]
    tokens = tokenizer(texts, padding=True, truncation=True, max_length=TOKENS, return_tensors="pt")
    return [tokens[name] for name in INPUTS], torch.tensor([TOPICS.index(row["label"]) for row in rows])


class Adapted(torch.nn.Module):
    def __init__(self, base: torch.nn.Linear) -> None:
        super().__init__()
        self.base = base
        self.down = torch.nn.Linear(base.in_features, RANK, bias=False)
        self.up = torch.nn.Linear(RANK, base.out_features, bias=False)
        torch.nn.init.zeros_(self.up.weight)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        result: torch.Tensor = self.base(x) + 2 * self.up(self.down(x))
        return result


class Classifier(torch.nn.Module):
    """Adapters on every linear layer, and a head on the mean of the tokens."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder = transformers.AutoModel.from_pretrained(PRETRAINED, add_pooling_layer=False).requires_grad_(False)
        for name, layer in list(self.encoder.named_modules()):
            if isinstance(layer, torch.nn.Linear):
                self.encoder.set_submodule(name, Adapted(layer))
        self.head = new_head(self.encoder.config.hidden_size, len(TOPICS))

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        hidden, mask = self.encoder(**dict(zip(INPUTS, inputs, strict=True))).last_hidden_state, inputs[1][..., None]
        scores: torch.Tensor = self.head((hidden * mask).sum(1) / mask.sum(1))
        return scores


def tune_in_pytorch(folder: Path, steps: int) -> Outcome:
    module = Classifier().eval()
    adapters = [weight for weight in module.encoder.parameters() if weight.requires_grad]
    groups = [(adapters, 1e-3), (list(module.head.parameters()), 1e-2)]
    step_ms = default_recipe(module, groups, *read_data(folder / "train.jsonl"), steps)
    return Outcome(accuracy(module, *read_data(folder / "test.jsonl")), step_ms)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to write the data and the results")
    parser.add_argument("--regio", default="build/bin/regio")
    options = parser.parse_args()
    folder = options.folder
    adapter, log = folder / "topics.safetensors", folder / "log.jsonl"

    torch.manual_seed(0)
    folder.mkdir(parents=True, exist_ok=True)
    write_data(folder)
    model = snapshot_download("Xenova/all-MiniLM-L6-v2", allow_patterns=["*.json", "onnx/model.onnx"])

    flags = ["--max-length", TOKENS, "--lora", RANK, "--save-adapter", adapter, "--log", log]
    steps = regio(options.regio, "finetune", model, "--data", folder / "train.jsonl", *flags)["steps"]
    test = ["--data", folder / "test.jsonl", "--max-length", TOKENS]
    held_out = regio(options.regio, "eval", model, "--adapter", adapter, *test)
    ours = Outcome(held_out["accuracy"], median_step_ms(log.read_text()))
    return compare(ours, tune_in_pytorch(folder, steps))


if __name__ == "__main__":
    sys.exit(main())
