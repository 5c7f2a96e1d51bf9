"""Makes the files that `regio demo` embeds: a classifier of upright Fashion-MNIST images, and rotated examples.

Needs PyTorch, onnx and Debian's dataset-fashion-mnist. Usage: make_assets.py [FOLDER_OF_FASHION_MNIST]
"""

import gzip
import json
import sys
from pathlib import Path

import numpy as np
import numpy.typing as npt
import onnx
import torch
from torch import nn

HERE = Path(__file__).parent
CLASSES = ["T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"]
EPOCHS, BATCH = 2, 100
# Both slices come from the test split, so the model has seen neither.
SLICES = {"rotated-train.npz": slice(0, 1500), "rotated-test.npz": slice(1500, 2500)}
# Image files are otherwise scaled to [0, 1].
RAW_PIXELS = {"regio.image.mean": "0", "regio.image.std": str(1 / 255)}

Bytes = npt.NDArray[np.uint8]


class Classifier(nn.Module):
    """Takes pixels from 0 to 255."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(1, 16, 3, padding=1)
        self.conv2 = nn.Conv2d(16, 32, 3, padding=1)
        self.hidden = nn.Linear(32 * 7 * 7, 64)
        self.head = nn.Linear(64, len(CLASSES))

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        x = (image - 73) / 90
        for conv in (self.conv1, self.conv2):
            x = torch.max_pool2d(conv(x).relu(), 2)
        logits: torch.Tensor = self.head(self.hidden(x.flatten(1)).relu())
        return logits


def read_split(folder: Path, split: str) -> tuple[Bytes, Bytes]:
    def read(kind: str, header_bytes: int) -> Bytes:
        unpacked = gzip.decompress((folder / f"{split}-{kind}-ubyte.gz").read_bytes())
        return np.frombuffer(unpacked, np.uint8, offset=header_bytes).copy()

    return read("images-idx3", 16).reshape(-1, 1, 28, 28), read("labels-idx1", 8)


def pretrain(images: Bytes, labels: Bytes) -> Classifier:
    model = Classifier()
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 4e-3, total_steps=EPOCHS * len(images) // BATCH)
    x, y = torch.from_numpy(images), torch.from_numpy(labels).long()
    for _ in range(EPOCHS):
        for rows in torch.randperm(len(x)).split(BATCH):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(x[rows].float()), y[rows]).backward()
            optimizer.step()
            schedule.step()
    return model.eval()


def export(model: Classifier, path: Path) -> None:
    torch.onnx.export(
        model,
        (torch.zeros(2, 1, 28, 28),),
        path,
        input_names=["image"],
        output_names=["logits"],
        dynamic_axes={"image": {0: "batch"}, "logits": {0: "batch"}},
        opset_version=17,
        dynamo=False,  # the newer exporter records source paths in the file
    )
    exported = onnx.load(path)
    onnx.helper.set_model_props(exported, {"regio.classes": json.dumps(dict(enumerate(CLASSES))), **RAW_PIXELS})
    onnx.save(exported, path)


def main() -> None:
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else "/usr/share/datasets/fashion-mnist")
    torch.manual_seed(0)
    torch.set_num_threads(1)
    model = pretrain(*read_split(folder, "train"))
    export(model, HERE / "fashion.onnx")
    images, labels = read_split(folder, "t10k")
    for name, rows in SLICES.items():
        rotated = np.ascontiguousarray(np.rot90(images[rows], axes=(2, 3)))
        np.savez_compressed(HERE / name, image=rotated, labels=labels[rows])
        with torch.no_grad():
            upright = model(torch.from_numpy(images[rows]).float()).argmax(1).numpy()
        print(f"{name}: {(upright == labels[rows]).mean():.1%} accuracy when upright")


if __name__ == "__main__":
    main()
