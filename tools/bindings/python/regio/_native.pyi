from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import Enum
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from typing_extensions import Buffer

from regio._examples import Example
from regio._types import Arrays, Cancelled, Path, Precision

__version__: str

class TensorSpec:
    name: str
    dtype: np.dtype[Any] | None
    shape: list[int] | None  # An open extent is -1.
    batch_axis: int | None

class Model:
    inputs: list[TensorSpec]
    outputs: list[TensorSpec]
    metadata: dict[str, str]
    scored_output: str
    class_names: list[str]
    operators: list[str]
    weight_names: list[str]
    @staticmethod
    def load(
        path: Path,
        *,
        memory_budget_bytes: int = 0,
        scratch_directory: Path | None = None,
        limits: Mapping[str, int] = {},
    ) -> Model: ...
    @staticmethod
    def from_bytes(
        data: Buffer,
        data_directory: Path = "",
        *,
        memory_budget_bytes: int = 0,
        scratch_directory: Path | None = None,
        limits: Mapping[str, int] = {},
    ) -> Model: ...
    def with_adapter(self, path: Path, *, memory_budget_bytes: int = 0) -> Model: ...
    def with_foreign_adapter(self, path: Path, *, memory_budget_bytes: int = 0) -> Model: ...
    def requantised(self) -> Model: ...
    def with_functions(self, path: Path) -> Model: ...
    def save(self, path: Path) -> None: ...
    def weight(self, name: str) -> NDArray[Any]: ...

class Runner:
    def __init__(
        self,
        model: Model,
        *,
        threads: int = 0,
        eval_mode: bool = False,
        memory_budget_bytes: int = 0,
        precision: Precision = "float32",
    ) -> None: ...
    def run(self, inputs: Arrays, *, cancelled: Cancelled | None = None) -> dict[str, NDArray[Any]]: ...
    def gradients(self, inputs: Arrays, output_gradients: Arrays, weights: str = "") -> dict[str, NDArray[Any]]: ...
    def profile(self, inputs: Arrays, repeats: int = 10) -> list[CommandProfile]: ...

class CommandProfile:
    origin: str
    summary: str
    runner: str
    seconds: float
    flops: int
    traffic_bytes: int

class ClassProbability:
    index: int
    name: str
    probability: float

class FoundBox(ClassProbability):
    box: tuple[float, float, float, float]  # Left, top, right and bottom, in the photo's pixels.

class Prediction:
    example: str  # Its file or its row.
    classes: list[ClassProbability]  # The likeliest first. Empty where the model gives one of the others.
    boxes: list[FoundBox] | None  # The likeliest first.
    text: str | None
    values: NDArray[Any] | None  # Without the batch axis.

def draw_boxes(photo: Path, boxes: Sequence[FoundBox], path: Path) -> None: ...

class Tokenizer:
    @staticmethod
    def load(path: Path, *, memory_budget_bytes: int = 0) -> Tokenizer: ...
    def __fspath__(self) -> str: ...
    def encode(self, text: str) -> list[int]: ...
    def decode(self, ids: Sequence[int]) -> str: ...
    def encode_prompt(self, messages: Sequence[dict[str, str]]) -> list[int]: ...
    def encode_chat(self, messages: Sequence[dict[str, str]]) -> tuple[list[int], list[bool]]: ...  # Which train.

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
        precision: Precision = "float32",
    ) -> None: ...
    def generate(
        self,
        prompt: str | Sequence[int] | Sequence[dict[str, str]],
        *,
        system: str | None = None,
        raw: bool = False,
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
        cancelled: Cancelled | None = None,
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
    ap50: float | None

class Evaluation:
    examples: int
    loss: float
    accuracy: float | None
    iou: float | None
    rmse: float | None
    mae: float | None
    wer: float | None
    map50: float | None
    map: float | None
    recall: float | None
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
    validation_rows: list[int]  # Those that `validation_split` held out.

class WeightChoice:
    name: str
    dtype: np.dtype[Any]
    shape: list[int]
    trains: bool
    reason: str
    uses: int

class Inspection:
    inputs: list[TensorSpec]
    weights: list[WeightChoice]
    trained_parameters: int
    recipe: dict[str, Any] | None
    run_blockers: list[str]
    train_blockers: list[str]
    notes: list[str]
    forward_flops: int
    step_flops: int
    peak_bytes: int
    micro_batch: int
    lowered: str

# The package builds its Data, Predictor, Trainer, evaluate and inspect on the rest.

class Use(Enum):
    training = 0
    evaluation = 1
    prediction = 2

class ExampleOptions:
    def __init__(
        self,
        settings: Sequence[tuple[str, bytes]],
        run_options: dict[str, Any],
        like: dict[str, str],
        class_names: Sequence[str],
        on_note: Callable[[str], object],
        on_progress: Callable[[int, int], object] | None,
    ) -> None: ...

class Dataset:
    class_names: list[str]
    metadata: dict[str, str]
    @staticmethod
    def open(source: Path | Iterator[Example], model: Model, options: ExampleOptions, use: Use) -> Dataset: ...
    @staticmethod
    def of_arrays(model: Model, inputs: Arrays, labels: ArrayLike | None, class_names: Sequence[str]) -> Dataset: ...
    @staticmethod
    def of_function(
        model: Model,
        read: Callable[[int], tuple[Arrays, ArrayLike | None]],
        size: int,
        class_names: Sequence[str],
        augments: bool,
    ) -> Dataset: ...
    def __len__(self) -> int: ...

def evaluate(
    model: Model, data: Dataset, options: dict[str, Any], on_note: Callable[[str], object], cancelled: Cancelled | None
) -> Evaluation: ...
def inspect(
    model: Model,
    data: Dataset | None,
    validation: Dataset | None,
    inputs: Arrays | None,
    lowered: bool,
    after_pass: str,
    options: dict[str, Any],
) -> Inspection: ...

class Predictor:
    def __init__(self, model: Model, threads: int, memory_budget_bytes: int, precision: Precision) -> None: ...
    def _predict_arrays(self, inputs: Arrays, top: int, cancelled: Cancelled | None) -> list[Prediction]: ...
    def _predict_each(
        self,
        source: Dataset | Sequence[Path],
        options: ExampleOptions | None,
        top: int,
        batch_size: int,
        cancelled: Cancelled | None,
    ) -> list[Prediction]: ...

class Trainer:
    weight_names: list[str]
    flat_size: int
    def __init__(self, model: Model, data: Dataset | None, options: dict[str, Any]) -> None: ...
    def _fit(
        self,
        data: Dataset,
        validation: Dataset | None,
        on_step: Callable[[StepReport], object] | None,
        on_progress: Callable[[StepReport], object] | None,
        on_validation: Callable[[int, Evaluation], object],
        on_note: Callable[[str], object],
        on_warning: Callable[[str], object],
        cancelled: Cancelled | None,
    ) -> FitResult: ...
    def _evaluate(self, data: Dataset, cancelled: Cancelled | None) -> Evaluation: ...
    def _notes(self) -> list[str]: ...
    def step(self, inputs: Arrays, labels: ArrayLike | None = None) -> StepReport: ...
    def step_with_gradients(self, inputs: Arrays, output_gradients: Arrays) -> StepReport: ...
    def run(self, inputs: Arrays) -> dict[str, NDArray[Any]]: ...
    def weight(self, name: str) -> NDArray[Any]: ...
    def set_weight(self, name: str, value: ArrayLike) -> None: ...
    def flat_weights(self) -> NDArray[np.float32]: ...
    def set_flat_weights(self, weights: ArrayLike) -> None: ...
    def flat_delta(
        self, start: ArrayLike, *, clip_norm: float = 0, noise_multiplier: float = 0
    ) -> NDArray[np.float32]: ...
    def model(self) -> Model: ...
    def save_model(self, path: Path) -> None: ...
    def save_adapter(self, path: Path) -> None: ...
    def save_peft_adapter(self, folder: Path) -> None: ...
    def check_peft_adapter(self) -> None: ...
    def save_checkpoint(self, directory: Path) -> None: ...
    def load_checkpoint(self, directory: Path) -> bool: ...
