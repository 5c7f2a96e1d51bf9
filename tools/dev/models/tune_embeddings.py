"""A small network learns to embed garments of one kind near each other by a contrastive loss, in regio and in PyTorch.

A held-out image counts as right if the nearest training image is of its kind. The images are those of Fashion-MNIST;
tune_images.py says where they come from and what has to be installed.
"""

import argparse
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from side_by_side import Outcome, compare, default_recipe, export, median_step_ms, regio
from tune_images import read_fashion

EXAMPLES, TEMPERATURE, RATE = 3000, 0.1, 3e-3
Examples = tuple[torch.Tensor, torch.Tensor]


def examples(split: str) -> Examples:
    pixels, labels = read_fashion(split)
    return torch.tensor(pixels[:EXAMPLES, None]) / 255, torch.tensor(labels[:EXAMPLES]).long()


def embedder() -> torch.nn.Sequential:
    layers: list[torch.nn.Module] = []
    for before, after in ((1, 16), (16, 32)):
        layers += [torch.nn.Conv2d(before, after, 3, stride=2, padding=1), torch.nn.ReLU()]
    return torch.nn.Sequential(*layers, torch.nn.Flatten(), torch.nn.Linear(32 * 7 * 7, 32))


class Contrastive(torch.nn.Module):
    """Among the other images of its batch, each image should pick those of its own kind."""

    def forward(self, embedding: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        unit = torch.nn.functional.normalize(embedding)
        rows = torch.arange(labels.shape[0])
        itself = rows[:, None] == rows
        log_chances = (unit @ unit.T / TEMPERATURE).masked_fill(itself, -1e4).log_softmax(1)
        partners = ((labels[:, None] == labels) & ~itself).float()
        return -(log_chances * partners).sum() / partners.sum().clamp(min=1)


@torch.no_grad()
def nearest_neighbour_accuracy(embed: Callable[[torch.Tensor], torch.Tensor], train: Examples, test: Examples) -> float:
    known, asked = (torch.nn.functional.normalize(embed(images)) for images, _ in (train, test))
    return float((train[1][(asked @ known.T).argmax(1)] == test[1]).float().mean())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to write the model, the loss, the data and the results")
    parser.add_argument("--regio", default="build/bin/regio")
    options = parser.parse_args()
    folder = options.folder
    model, loss, tuned, log = (folder / name for name in ("model.onnx", "contrastive.onnx", "tuned.onnx", "log.jsonl"))

    torch.manual_seed(0)
    folder.mkdir(parents=True, exist_ok=True)
    train, test = examples("train"), examples("t10k")
    images, labels = train
    np.savez(folder / "train.npz", image=images, labels=labels)
    module = embedder()
    export(module, {"image": images[:2]}, "embedding", model)
    export(Contrastive(), {"embedding": module(images[:2]), "labels": labels[:2]}, "loss", loss)
    print(f"Before tuning: {nearest_neighbour_accuracy(module, train, test):.1%}")

    def embed_in_regio(batch: torch.Tensor) -> torch.Tensor:
        given, found = folder / "images.npz", folder / "embeddings.npz"
        np.savez(given, image=batch)
        subprocess.run([options.regio, "run", tuned, "--inputs", given, "--out", found], check=True)
        return torch.from_numpy(np.load(found)["embedding"])

    flags = ["--loss", loss, "--lr", RATE, "--epochs", 3, "--out", tuned, "--log", log]
    steps = regio(options.regio, "finetune", model, "--data", folder / "train.npz", *flags)["steps"]
    ours = Outcome(nearest_neighbour_accuracy(embed_in_regio, train, test), median_step_ms(log.read_text()))

    step_ms = default_recipe(module, [(list(module.parameters()), RATE)], [images], labels, steps, Contrastive())
    return compare(ours, Outcome(nearest_neighbour_accuracy(module, train, test), step_ms))


if __name__ == "__main__":
    sys.exit(main())
