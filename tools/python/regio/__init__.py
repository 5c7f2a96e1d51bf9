"""Runs and fine-tunes ONNX models. Arrays are NumPy's, and pass in and out without copies."""

from regio._errors import CancelledError, Error, FileError, InvalidError, LimitError, UnsupportedError
from regio._native import Evaluation, FitResult, Model, Runner, StepReport, TensorSpec, Trainer, __version__

__all__ = [
    "CancelledError",
    "Error",
    "Evaluation",
    "FileError",
    "FitResult",
    "InvalidError",
    "LimitError",
    "Model",
    "Runner",
    "StepReport",
    "TensorSpec",
    "Trainer",
    "UnsupportedError",
    "__version__",
]
