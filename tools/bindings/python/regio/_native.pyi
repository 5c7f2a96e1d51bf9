from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from typing import Any, Literal, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from typing_extensions import Buffer, CapsuleType

__version__: str

class _DLPack(Protocol):
    def __dlpack__(self) -> CapsuleType: ...

_Path: TypeAlias = str | PathLike[str]
_Precision: TypeAlias = Literal["float32", "mixed"]
# Arrays by name, or a lone array for a model's only input or output.
_Arrays: TypeAlias = Mapping[str, ArrayLike | _DLPack] | ArrayLike | _DLPack

class TensorSpec:
    name: str
    dtype: np.dtype[Any] | None
    shape: list[int] | None  # An open extent is -1.

class Model:
    inputs: list[TensorSpec]
    outputs: list[TensorSpec]
    metadata: dict[str, str]
    scored_output: str
    class_names: list[str]
    weight_names: list[str]
    @staticmethod
    def load(path: _Path) -> Model: ...
    @staticmethod
    def from_bytes(data: Buffer, data_directory: _Path = "") -> Model: ...
    def with_adapter(self, path: _Path) -> Model: ...
    def with_foreign_adapter(self, path: _Path) -> Model: ...
    def requantised(self) -> Model: ...
    def with_functions(self, path: _Path) -> Model: ...
    def save(self, path: _Path) -> None: ...
    def weight(self, name: str) -> NDArray[Any]: ...

class Runner:
    def __init__(
        self,
        model: Model,
        *,
        threads: int = 0,
        eval_mode: bool = False,
        memory_budget_bytes: int = 0,
        precision: _Precision = "float32",
    ) -> None: ...
    def run(self, inputs: _Arrays, *, cancelled: Callable[[], bool] | None = None) -> dict[str, NDArray[Any]]: ...
    def gradients(self, inputs: _Arrays, output_gradients: _Arrays, weights: str = "") -> dict[str, NDArray[Any]]: ...

class ClassProbability:
    index: int
    name: str
    probability: float

class Prediction:
    classes: list[ClassProbability]  # The likeliest first. Empty where the model gives values.
    values: NDArray[Any] | None  # Without the batch axis. None where there are classes.

class Predictor:
    def __init__(
        self, model: Model, *, threads: int = 0, memory_budget_bytes: int = 0, precision: _Precision = "float32"
    ) -> None: ...
    def predict(
        self, inputs: _Arrays, *, top: int = 0, cancelled: Callable[[], bool] | None = None
    ) -> list[Prediction]: ...

class Tokenizer:
    @staticmethod
    def load(path: _Path) -> Tokenizer: ...
    def encode(self, text: str) -> list[int]: ...
    def decode(self, ids: Sequence[int]) -> str: ...
    def encode_prompt(self, messages: Sequence[dict[str, str]]) -> list[int]: ...

class TextData:
    @staticmethod
    def load(
        path: _Path,
        model: Model,
        tokenizer: Tokenizer,
        *,
        max_length: int = 0,
        label: str = "",
        ignored: Sequence[str] = (),
        encoding: str = "",
    ) -> TextData: ...
    def __len__(self) -> int: ...

class ArrayData:
    def __init__(
        self, model: Model, inputs: _Arrays, labels: ArrayLike | None = None, *, class_names: Sequence[str] = ()
    ) -> None: ...
    def __len__(self) -> int: ...

_Data: TypeAlias = ArrayData | TextData

class Answer:
    text: str
    tokens: list[int]
    ending: Literal["end_token", "max_tokens", "context_full", "cancelled"]

class Generator:
    def __init__(
        self,
        model: Model,
        tokenizer: Tokenizer | None = None,
        *,
        threads: int = 0,
        memory_budget_bytes: int = 0,
        precision: _Precision = "float32",
    ) -> None: ...
    def generate(
        self,
        prompt: str | Sequence[int] | Sequence[dict[str, str]],
        *,
        max_tokens: int = 256,
        temperature: float | None = None,
        top_p: float | None = None,
        top_k: int | None = None,
        repetition_penalty: float | None = None,
        ignore_unsupported: bool = False,
        seed: int = 0,
        end_tokens: Sequence[int] = (),
        context_length: int = 0,
        on_token: Callable[[int, str], object] | None = None,
        cancelled: Callable[[], bool] | None = None,
    ) -> Answer: ...

class StepReport:
    step: int
    total_steps: int
    epoch: int
    loss: float
    learning_rate: float
    gradient_norm: float
    step_ms: float
    skipped: bool

class ClassResult:
    name: str
    labelled: int
    predicted: int
    correct: int

class Evaluation:
    examples: int
    loss: float
    accuracy: float | None
    iou: float | None
    rmse: float | None
    mae: float | None
    guess_accuracy: float | None
    guess_rmse: float | None
    classes: list[ClassResult]

class FitResult:
    steps: int
    skipped_steps: int
    kept_step: int
    summary: str
    stopped_early: bool
    before: Evaluation | None
    after: Evaluation | None

class Trainer:
    weight_names: list[str]
    flat_size: int
    notes: list[str]
    def __init__(
        self,
        model: Model,
        data: _Data | None = None,  # The head is fitted to the classes that it names.
        *,
        loss: Literal[
            "auto", "cross_entropy", "mse", "binary_cross_entropy", "l1", "ctc", "contrastive", "detection"
        ] = "auto",
        loss_terms: Sequence[str] = (),
        loss_file: _Path | None = None,
        loss_rule: Callable[..., object] | None = None,
        minimize: str = "",
        loss_output: str = "",
        label_smoothing: float = 0,
        ignore_index: int = -100,
        class_weights: Sequence[float] = (),
        balance_classes: bool = False,
        optimizer: Literal["adamw", "sgd"] = "adamw",
        learning_rate: float | None = None,
        head_learning_rate: float | None = None,
        momentum: float = 0,
        weight_decay: float | None = None,
        schedule: Literal["auto", "constant", "cosine", "linear"] = "auto",
        warmup_steps: int | None = None,
        clip_norm: float | None = None,
        batch_size: int = 16,
        epochs: int = 0,
        steps: int = 0,
        shuffle: bool = True,
        train_mode: bool = False,
        keep_classes: bool = True,
        record_classes: bool = True,
        seed: int = 0,
        train_pattern: str = "",
        train_head: bool = False,
        train_biases: bool = False,
        train_last_layers: int = 0,
        freeze: str = "",
        lora_rank: int = 0,
        lora_alpha: float | None = None,
        lora_pattern: str = "",
        head_classes: int = 0,
        head_change: Literal["auto", "replace", "grow", "attach"] = "auto",
        validation_split: float = 0,
        patience: int | None = None,
        keep_best: bool = True,
        memory_budget_bytes: int = 0,
        cache_frozen_prefix: bool = True,
        scratch_directory: _Path | None = None,
        checkpoint_directory: _Path | None = None,
        checkpoint_every: int = 0,
        threads: int = 0,
        precision: Literal["auto", "float32", "mixed"] = "auto",  # Mixed, or that of the run that is resumed.
    ) -> None: ...
    def fit(
        self,
        inputs: _Arrays | _Data,
        labels: ArrayLike | None = None,
        *,
        validation: tuple[_Arrays, ArrayLike | None] | _Data | None = None,
        on_step: Callable[[StepReport], object] | None = None,
        cancelled: Callable[[], bool] | None = None,
    ) -> FitResult: ...
    def step(self, inputs: _Arrays, labels: ArrayLike | None = None) -> StepReport: ...
    def step_with_gradients(self, inputs: _Arrays, output_gradients: _Arrays) -> StepReport: ...
    def run(self, inputs: _Arrays) -> dict[str, NDArray[Any]]: ...
    def evaluate(self, inputs: _Arrays | _Data, labels: ArrayLike | None = None) -> Evaluation: ...
    def weight(self, name: str) -> NDArray[Any]: ...
    def set_weight(self, name: str, value: ArrayLike) -> None: ...
    def flat_weights(self) -> NDArray[np.float32]: ...
    def set_flat_weights(self, weights: ArrayLike) -> None: ...
    def flat_delta(
        self, start: ArrayLike, *, clip_norm: float = 0, noise_multiplier: float = 0
    ) -> NDArray[np.float32]: ...
    def model(self) -> Model: ...
    def save_model(self, path: _Path) -> None: ...
    def save_adapter(self, path: _Path) -> None: ...
    def save_peft_adapter(self, folder: _Path) -> None: ...
    def save_checkpoint(self, directory: _Path) -> None: ...
    def load_checkpoint(self, directory: _Path) -> bool: ...
