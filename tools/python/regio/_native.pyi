from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

__version__: str

_Path: TypeAlias = str | PathLike[str]
# Arrays by name, or a lone array for a model's only input or output.
_Arrays: TypeAlias = Mapping[str, ArrayLike] | ArrayLike

class TensorSpec:
    name: str
    dtype: np.dtype[Any] | None
    shape: list[int] | None  # An open extent is -1.

class Model:
    inputs: list[TensorSpec]
    outputs: list[TensorSpec]
    metadata: dict[str, str]
    class_names: list[str]
    weight_names: list[str]
    @staticmethod
    def load(path: _Path) -> Model: ...
    @staticmethod
    def from_bytes(data: bytes, data_directory: _Path = "") -> Model: ...
    def with_adapter(self, path: _Path) -> Model: ...
    def save(self, path: _Path) -> None: ...
    def weight(self, name: str) -> NDArray[Any]: ...

class Runner:
    def __init__(self, model: Model, *, threads: int = 0) -> None: ...
    def run(self, inputs: _Arrays, *, cancelled: Callable[[], bool] | None = None) -> dict[str, NDArray[Any]]: ...
    def gradients(self, inputs: _Arrays, output_gradients: _Arrays, weights: str = "") -> dict[str, NDArray[Any]]: ...

class StepReport:
    step: int
    total_steps: int
    epoch: int
    loss: float
    learning_rate: float
    gradient_norm: float
    step_ms: float
    skipped: bool

class Evaluation:
    examples: int
    loss: float
    accuracy: float | None

class FitResult:
    steps: int
    skipped_steps: int
    kept_step: int
    stopped_early: bool
    before: Evaluation | None
    after: Evaluation | None

class Trainer:
    weight_names: list[str]
    notes: list[str]
    def __init__(
        self,
        model: Model,
        *,
        loss: Literal["auto", "cross_entropy", "mse", "binary_cross_entropy"] = "auto",
        loss_output: str = "",
        label_smoothing: float = 0,
        ignore_index: int = -100,
        class_weights: Sequence[float] = (),
        balance_classes: bool = False,
        optimizer: Literal["adamw", "sgd"] = "adamw",
        learning_rate: float | None = None,
        momentum: float = 0,
        weight_decay: float | None = None,
        schedule: Literal["auto", "constant", "cosine", "linear"] = "auto",
        warmup_steps: int | None = None,
        clip_norm: float | None = None,
        batch_size: int = 16,
        epochs: int = 0,
        steps: int = 0,
        shuffle: bool = True,
        seed: int = 0,
        train_pattern: str = "",
        train_head: bool = False,
        train_biases: bool = False,
        train_last_layers: int = 0,
        lora_rank: int = 0,
        lora_alpha: float | None = None,
        lora_pattern: str = "",
        head_classes: int = 0,
        head_change: Literal["auto", "replace", "grow", "attach"] = "auto",
        validation_split: float = 0,
        patience: int = 3,
        keep_best: bool = True,
        memory_budget_bytes: int = 0,
        cache_frozen_prefix: bool = True,
        scratch_directory: _Path | None = None,
        checkpoint_directory: _Path | None = None,
        checkpoint_every: int = 0,
        threads: int = 0,
    ) -> None: ...
    def fit(
        self,
        inputs: _Arrays,
        labels: ArrayLike,
        *,
        validation: tuple[_Arrays, ArrayLike] | None = None,
        on_step: Callable[[StepReport], object] | None = None,
        cancelled: Callable[[], bool] | None = None,
    ) -> FitResult: ...
    def step(self, inputs: _Arrays, labels: ArrayLike) -> StepReport: ...
    def step_with_gradients(self, inputs: _Arrays, output_gradients: _Arrays) -> StepReport: ...
    def run(self, inputs: _Arrays) -> dict[str, NDArray[Any]]: ...
    def evaluate(self, inputs: _Arrays, labels: ArrayLike) -> Evaluation: ...
    def weight(self, name: str) -> NDArray[Any]: ...
    def set_weight(self, name: str, value: ArrayLike) -> None: ...
    def model(self) -> Model: ...
    def save_model(self, path: _Path) -> None: ...
    def save_adapter(self, path: _Path) -> None: ...
    def save_checkpoint(self, directory: _Path) -> None: ...
    def load_checkpoint(self, directory: _Path) -> bool: ...
