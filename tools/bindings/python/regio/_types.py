"""The types of arguments. An option that is left out is unset, 0 or off, unless a comment gives its default."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from os import PathLike
from typing import Any, Literal, Protocol, TypeAlias, TypedDict

from numpy.typing import ArrayLike


class DLPack(Protocol):
    def __dlpack__(self) -> Any: ...


class Rows(Protocol):
    """Such as a map-style data set of PyTorch."""

    def __len__(self) -> int: ...
    def __getitem__(self, row: int, /) -> Any: ...


Path: TypeAlias = str | PathLike[str]
Precision: TypeAlias = Literal["float32", "mixed"]
Cancelled: TypeAlias = Callable[[], bool]
# Arrays by name, or a lone array for a model's only input or output.
Arrays: TypeAlias = "Mapping[str, ArrayLike | DLPack] | ArrayLike | DLPack"
Source: TypeAlias = "Path | Arrays | Iterable[Any] | Rows"
Validation: TypeAlias = "Source | tuple[Arrays, ArrayLike | None]"


class DataOptions(TypedDict, total=False):
    label: str | int | Sequence[str | int]
    ignored: str | Sequence[str]
    encoding: str
    lengths: str
    split: str
    skip_unreadable: bool
    labels_optional: bool
    size: int | tuple[int, int]
    resize: int
    stretch: bool
    mean: float | Sequence[float]
    deviation: float | Sequence[float]
    flip: bool
    crop: bool
    augment: bool  # True
    sample_rate: int
    language: str
    tokenizer: Path  # A Tokenizer is one too.
    max_length: int
    threads: int
    memory_budget_bytes: int
    scratch_directory: Path
    max_array_bytes: int  # 64 GiB
    max_pixels: int  # 2 ** 28
    max_row_bytes: int  # 64 MiB


class EvaluateOptions(TypedDict, total=False):
    loss: Literal["auto", "cross_entropy", "mse", "binary_cross_entropy", "l1", "ctc", "contrastive", "detection"]
    loss_terms: Sequence[str]
    loss_file: Path | None
    loss_rule: Callable[..., object] | None
    minimize: str
    loss_output: str
    label_smoothing: float
    ignore_index: int  # -100
    class_weights: Sequence[float]
    batch_size: int  # 16
    memory_budget_bytes: int
    scratch_directory: Path | None
    threads: int
    precision: Literal["auto", "float32", "mixed"]  # A trainer takes mixed, or that of the run that it resumes.


class TrainOptions(EvaluateOptions, total=False):
    balance_classes: bool
    optimizer: Literal["adamw", "sgd"]  # "adamw"
    learning_rate: float | None
    head_learning_rate: float | None
    momentum: float
    weight_decay: float | None
    schedule: Literal["auto", "constant", "cosine", "linear"]
    warmup_steps: int | None
    clip_norm: float | None
    epochs: int
    steps: int
    shuffle: bool  # True
    train_mode: bool
    keep_classes: bool  # True
    record_classes: bool  # True
    seed: int
    train_pattern: str
    train_head: bool
    train_biases: bool
    train_last_layers: int
    freeze: str
    lora_rank: int
    lora_alpha: float | None
    lora_pattern: str
    head_classes: int
    head_change: Literal["auto", "replace", "grow", "attach"]
    validation_split: float
    patience: int | None
    keep_best: bool  # True
    cache_frozen_prefix: bool  # True
    checkpoint_directory: Path | None
    checkpoint_every: int
