"""A pretrained ResNet-18 learns ten new classes from a folder of 500 images, in regio and in PyTorch.

The images are from Fashion-MNIST (Han Xiao, Kashif Rasul and Roland Vollgraf, Zalando Research; MIT licence), which
Debian packages as dataset-fashion-mnist. Needs torch, torchvision, timm, onnx and onnxscript.
"""

import argparse
import gzip
import sys
from pathlib import Path

import numpy as np
import timm
import torch
from numpy.typing import NDArray
from PIL import Image
from side_by_side import Outcome, accuracy, compare, default_recipe, median_step_ms, new_head, regio
from torch.fx.experimental.optimization import fuse
from torchvision import datasets, transforms

FASHION = Path("/usr/share/datasets/fashion-mnist")
CLASSES = ["t-shirt", "trouser", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "ankle boot"]


def read_fashion(split: str) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    def read(kind: str, header: int) -> NDArray[np.uint8]:
        return np.frombuffer(gzip.decompress((FASHION / f"{split}-{kind}-ubyte.gz").read_bytes()), np.uint8)[header:]

    return read("images-idx3", 16).reshape(-1, 28, 28), read("labels-idx1", 8)


def write_folder(folder: Path, split: str, per_class: int, side: int) -> None:
    pixels, labels = read_fashion(split)
    for label, name in enumerate(CLASSES):
        (folder / name).mkdir(parents=True, exist_ok=True)
        for row in np.flatnonzero(labels == label)[:per_class]:
            Image.fromarray(pixels[row]).resize((side, side)).save(folder / name / f"{row}.png")


def read_folder(folder: Path) -> tuple[list[torch.Tensor], torch.Tensor]:
    normalize = transforms.Normalize(timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD)
    images, labels = zip(
        *datasets.ImageFolder(folder, transforms.Compose([transforms.ToTensor(), normalize])), strict=True
    )
    return [torch.stack(images)], torch.tensor(labels)


def tune_in_pytorch(module: torch.nn.Module, folder: Path, steps: int) -> Outcome:
    backbone = [weight for name, weight in module.named_parameters() if not name.startswith("fc.")]
    module.fc = head = new_head(512, len(CLASSES))
    groups = [(backbone, 1e-4), (list(head.parameters()), 1e-2)]
    step_ms = default_recipe(module, groups, *read_folder(folder / "train"), steps)
    return Outcome(accuracy(module, *read_folder(folder / "test")), step_ms)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to write the model, the images and the results")
    parser.add_argument("--regio", default="build/bin/regio")
    parser.add_argument("--side", type=int, default=96, help="the images' size in pixels")
    options = parser.parse_args()
    folder, side = options.folder, options.side
    model, tuned, log = folder / "resnet18.onnx", folder / "tuned.onnx", folder / "log.jsonl"

    torch.manual_seed(0)
    write_folder(folder / "train", "train", 50, side)
    write_folder(folder / "test", "t10k", 200, side)
    # Batch normalisation is folded here, so that both train the same weights. Left to the exporter, the folding can
    # lose three biases, and the file then computes other outputs than the module.
    pretrained = fuse(timm.create_model("resnet18.a1_in1k", pretrained=True).eval())
    torch.onnx.export(pretrained, (torch.zeros(2, 3, side, side),), model, dynamic_shapes=[{0: "batch"}], verbose=False)

    job = ["--data", folder / "train", "--out", tuned, "--log", log]
    steps = regio(options.regio, "finetune", model, *job)["steps"]
    held_out = regio(options.regio, "eval", tuned, "--data", folder / "test")
    ours = Outcome(held_out["accuracy"], median_step_ms(log.read_text()))
    return compare(ours, tune_in_pytorch(pretrained, folder, steps))


if __name__ == "__main__":
    sys.exit(main())
