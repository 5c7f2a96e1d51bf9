"""The models that the benchmark times: their names, their data and how they train."""

from dataclasses import dataclass
from typing import Any

import numpy as np

CLASSES = 10
RATE, MOMENTUM = 1e-5, 0.9
Arrays = dict[str, Any]


@dataclass(frozen=True)
class Workload:
    name: str
    example: tuple[int, ...]  # an image's shape, or a sentence's length
    batch: int = 8
    forms: tuple[str, ...] = ()  # in which it is also measured quantised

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


def name_of(workload: Workload, form: str) -> str:
    return f"{workload.name}, {form}"


PHOTO = (3, 224, 224)
WORKLOADS = [
    Workload("small_cnn", (1, 28, 28), batch=64),
    Workload("mobilenet_v2", PHOTO, forms=("qdq", "qoperator")),
    Workload("mobilenet_v3_small", PHOTO),
    Workload("resnet18", PHOTO, forms=("qdq", "float16")),
    Workload("vit_tiny", PHOTO),
    Workload("minilm", (128,), forms=("dynamic", "4-bit")),
]
