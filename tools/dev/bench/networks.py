"""The workloads as PyTorch modules with seeded weights, and their export."""

import copy
from collections.abc import Callable
from pathlib import Path
from typing import Any

import timm
import torch
import torchvision
import transformers
from torch.fx.experimental.optimization import fuse
from workloads import CLASSES, Workload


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


MAKERS: dict[str, Callable[[], Any]] = {
    "small_cnn": two_layer_cnn,
    "mobilenet_v2": lambda: torchvision.models.mobilenet_v2(num_classes=CLASSES),
    "mobilenet_v3_small": lambda: torchvision.models.mobilenet_v3_small(num_classes=CLASSES),
    "resnet18": lambda: torchvision.models.resnet18(num_classes=CLASSES),
    "vit_tiny": lambda: timm.create_model("vit_tiny_patch16_224", num_classes=CLASSES),
    "minilm": SentenceClassifier,
}


def network(workload: Workload) -> Any:
    """With batch normalisation folded away, as in an exported file, so that every engine does the same work."""
    torch.manual_seed(0)
    module = MAKERS[workload.name]()
    norms = [layer for layer in module.modules() if isinstance(layer, torch.nn.BatchNorm2d)]
    for norm in norms:
        norm.momentum = 1.0
    with torch.no_grad():
        module(torch.from_numpy(workload.inputs(4)["x"]))  # gives the norms real statistics
        for weight in module.parameters():
            weight += 0.01 * torch.randn_like(weight)  # the exporter would merge equal ones
    return fuse(copy.deepcopy(module).eval()) if norms else module.eval()


def export(workload: Workload, path: Path) -> None:
    sample = torch.from_numpy(workload.inputs(2)["x"])
    torch.onnx.export(
        network(workload), (sample,), path, input_names=["x"], dynamic_shapes=[{0: "rows"}], verbose=False
    )
