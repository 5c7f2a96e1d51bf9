"""A small U-Net learns to find a garment in noise by the Dice loss, in regio and in PyTorch.

The garments are those of Fashion-MNIST; tune_images.py says where they come from and what has to be installed.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
import torch
from side_by_side import Outcome, compare, default_recipe, export, median_step_ms, regio
from tune_images import read_fashion

SIDE, RATE = 48, 3e-3


def scenes(split: str, count: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Noisy images with one garment somewhere, and its masks, both as [N, 1, SIDE, SIDE]."""
    garments = torch.zeros(count, 1, SIDE, SIDE)
    for scene, pixels in zip(garments, read_fashion(split)[0], strict=False):
        top, left = torch.randint(SIDE - 27, (2,))
        scene[0, top : top + 28, left : left + 28] = torch.tensor(pixels) / 255
    return garments + 0.4 * torch.randn_like(garments), (garments > 0.1).float()


def block(channels: int, width: int) -> torch.nn.Sequential:
    layers: list[torch.nn.Module] = []
    for before in (channels, width):
        layers += [torch.nn.Conv2d(before, width, 3, padding=1), torch.nn.BatchNorm2d(width), torch.nn.ReLU()]
    return torch.nn.Sequential(*layers)


class UNet(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.down = torch.nn.ModuleList([block(1, 8), block(8, 16)])
        self.bottom = block(16, 32)
        self.up = torch.nn.ModuleList([block(32 + 16, 16), block(16 + 8, 8)])
        self.head = torch.nn.Conv2d(8, 1, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        skips = []
        for layer in self.down:
            skips.append(layer(x))
            x = torch.nn.functional.max_pool2d(skips[-1], 2)
        x = self.bottom(x)
        for layer in self.up:
            x = layer(torch.cat([torch.nn.functional.interpolate(x, scale_factor=2), skips.pop()], 1))
        return self.head(x)


class Dice(torch.nn.Module):
    def forward(self, scores: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        found = scores.sigmoid()
        return 1 - (2 * (found * labels).sum() + 1) / (found.sum() + labels.sum() + 1)


@torch.no_grad()
def intersection_over_union(module: torch.nn.Module, images: torch.Tensor, masks: torch.Tensor) -> float:
    found, wanted = module(images) > 0, masks > 0
    return float((found & wanted).sum() / (found | wanted).sum())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to write the model, the loss, the data and the results")
    parser.add_argument("--regio", default="build/bin/regio")
    options = parser.parse_args()
    folder = options.folder
    model, dice, tuned, log = (folder / name for name in ("unet.onnx", "dice.onnx", "tuned.onnx", "log.jsonl"))

    torch.manual_seed(0)
    folder.mkdir(parents=True, exist_ok=True)
    (images, masks), test = scenes("train", 800), scenes("t10k", 400)
    np.savez(folder / "train.npz", image=images, labels=masks)
    np.savez(folder / "test.npz", image=test[0], labels=test[1])
    module = UNet()
    export(module, {"image": images[:2]}, "scores", model)
    export(Dice(), {"scores": images[:2], "labels": masks[:2]}, "dice", dice)

    flags = ["--loss", dice, "--train-mode", "--lr", RATE, "--epochs", 3, "--out", tuned, "--log", log]
    steps = regio(options.regio, "finetune", model, "--data", folder / "train.npz", *flags)["steps"]
    held_out = regio(options.regio, "eval", tuned, "--data", folder / "test.npz", "--loss", dice)
    ours = Outcome(held_out["iou"], median_step_ms(log.read_text()))

    step_ms = default_recipe(module.train(), [(list(module.parameters()), RATE)], [images], masks, steps, Dice())
    return compare(ours, Outcome(intersection_over_union(module.eval(), *test), step_ms), "IoU")


if __name__ == "__main__":
    sys.exit(main())
