"""The models that the benchmark times, with seeded weights."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
import torchvision
import transformers
from torch.fx.experimental.optimization import fuse

CLASSES = 10
Arrays = dict[str, Any]


@dataclass(frozen=True)
class Workload:
    name: str
    make: Callable[[], Any]
    example: tuple[int, ...]  # an image's shape, or a sentence's length
    batch: int = 8

    @property
    def takes_images(self) -> bool:
        return len(self.example) > 1

    def inputs(self, rows: int) -> Arrays:
        random = np.random.default_rng(0)
        if self.takes_images:
            return {"x": random.standard_normal((rows, *self.example), np.float32)}
        return {"x": random.integers(1, 30000, (rows, *self.example))}

    def examples(self) -> Arrays:
        return {**self.inputs(self.batch), "labels": np.arange(self.batch) % CLASSES}

    def module(self) -> Any:
        """With batch normalisation folded away, as in an exported file, so that every engine does the same work."""
        torch.manual_seed(0)
        module = self.make()
        norms = [layer for layer in module.modules() if isinstance(layer, torch.nn.BatchNorm2d)]
        for norm in norms:
            norm.momentum = 1.0
        with torch.no_grad():
            module(torch.from_numpy(self.inputs(4)["x"]))  # gives the norms real statistics
            for weight in module.parameters():
                weight += 0.01 * torch.randn_like(weight)  # the exporter would merge equal ones
        return fuse(copy.deepcopy(module).eval()) if norms else module.eval()

    def exported(self, folder: Path) -> Path:
        path = folder / f"{self.name}.onnx"
        if not path.exists():
            sample = torch.from_numpy(self.inputs(2)["x"])
            torch.onnx.export(
                self.module(), (sample,), path, input_names=["x"], dynamic_shapes=[{0: "rows"}], verbose=False
            )
        return path


class SentenceClassifier(torch.nn.Module):
    """A BERT of MiniLM-L6's size."""

    def __init__(self) -> None:
        super().__init__()
        sizes = {"hidden_size": 384, "num_hidden_layers": 6, "num_attention_heads": 12, "intermediate_size": 1536}
        self.bert = transformers.BertForSequenceClassification(transformers.BertConfig(num_labels=CLASSES, **sizes))

    def forward(self, x: Any) -> Any:
        return self.bert(input_ids=x).logits


def two_layer_cnn() -> Any:
    nn = torch.nn
    first = [nn.Conv2d(1, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]
    second = [nn.Conv2d(32, 64, 3, padding=1), nn.ReLU(), nn.AvgPool2d(3, 2, 1)]
    return nn.Sequential(*first, *second, nn.Flatten(), nn.Linear(3136, 128), nn.ReLU(), nn.Linear(128, CLASSES))


PHOTO = (3, 224, 224)
WORKLOADS = [
    Workload("small_cnn", two_layer_cnn, (1, 28, 28), batch=64),
    Workload("mobilenet_v2", lambda: torchvision.models.mobilenet_v2(num_classes=CLASSES), PHOTO),
    Workload("mobilenet_v3_small", lambda: torchvision.models.mobilenet_v3_small(num_classes=CLASSES), PHOTO),
    Workload("resnet18", lambda: torchvision.models.resnet18(num_classes=CLASSES), PHOTO),
    Workload("vit_tiny", lambda: timm.create_model("vit_tiny_patch16_224", num_classes=CLASSES), PHOTO),
    Workload("minilm", SentenceClassifier, (128,)),
]
