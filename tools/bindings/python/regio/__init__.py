"""Runs and fine-tunes ONNX models. Arrays are NumPy's, and pass in and out without copies."""

from regio._errors import CancelledError, Error, FileError, InvalidError, LimitError, UnsupportedError
from regio._native import (
    Answer,
    ArrayData,
    ClassResult,
    Evaluation,
    FitResult,
    Generator,
    Model,
    Runner,
    StepReport,
    TensorSpec,
    TextData,
    Tokenizer,
    Trainer,
    __version__,
)

__all__ = [
    "Answer",
    "ArrayData",
    "CancelledError",
    "ClassResult",
    "Error",
    "Evaluation",
    "FileError",
    "FitResult",
    "Generator",
    "InvalidError",
    "LimitError",
    "Model",
    "Runner",
    "StepReport",
    "TensorSpec",
    "TextData",
    "Tokenizer",
    "Trainer",
    "UnsupportedError",
    "__version__",
]
