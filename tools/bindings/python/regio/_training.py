"""Training, evaluating and inspecting, on data in any form."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from regio import _native
from regio._data import Data, Opener, Preparation, Purpose, held, with_labels
from regio._errors import InvalidError
from regio._native import Evaluation, FitResult, Inspection, Model, StepReport
from regio._types import EvaluateOptions

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from typing_extensions import Unpack

    from regio._types import Arrays, Cancelled, Source, TrainOptions, Validation


class Trainer(_native.Trainer):
    """Fine-tunes a model, which itself never changes. With `data`, it fits the head to the classes that the data names.

    Bars and notes are shown on a terminal or in a notebook, unless `progress` decides.
    """

    def __init__(
        self,
        model: Model,
        data: Source | Data | None = None,
        *,
        progress: bool | None = None,
        **options: Unpack[TrainOptions],
    ) -> None:
        self._opener = Opener(model, options, progress)
        self.data = None if data is None else self._opener.open(data, None, "training")
        self._preparation = None if self.data is None else self.data._preparation
        with held(self.data) as (dataset,):
            super().__init__(model, dataset, dict(options))

    @property
    def notes(self) -> list[str]:
        """What was decided so far, as sentences, also on the data that this trainer has opened."""
        return list(dict.fromkeys(self._opener.reporter.notes + self._notes()))

    def fit(
        self,
        inputs: Source | Data | None = None,
        labels: ArrayLike | None = None,
        *,
        validation: Validation | Data | None = None,
        on_step: Callable[[StepReport], object] | None = None,
        on_validation: Callable[[int, Evaluation], object] | None = None,
        cancelled: Cancelled | None = None,
        progress: bool | None = None,
    ) -> FitResult:
        """Trains to the end of the run, by default on the trainer's own data."""
        if inputs is None and self.data is None:
            raise TypeError("fit needs data, since the trainer was made without")
        opener = self._opener.showing(progress)
        own = None if self.data is None else self.data._preparation
        data = self._open(opener, *with_labels(self.data if inputs is None else inputs, labels), "training", own)
        self._preparation = data._preparation
        held_out = None
        if validation is not None:
            held_out = self._open(opener, *with_labels(validation, None, tuple | list), "evaluation", data._preparation)
        reporter = opener.reporter

        def validated(step: int, evaluation: Evaluation) -> None:
            reporter.say(f"step {step}: {evaluation}")
            if on_validation is not None:
                on_validation(step, evaluation)

        with held(data, held_out) as (training, validating), reporter.bar(desc="training", unit="step") as bar:

            def show(report: StepReport) -> None:
                if bar is not None:
                    bar(report.step, report.total_steps, f"epoch {report.epoch}, loss {report.loss:.4f}")

            on_progress = show if reporter.shows else None
            return self._fit(
                training, validating, on_step, on_progress, validated, reporter.note, warnings.warn, cancelled
            )

    def evaluate(
        self, inputs: Source | Data, labels: ArrayLike | None = None, *, cancelled: Cancelled | None = None
    ) -> Evaluation:
        """Of the current weights. A path or examples are prepared like the training data."""
        with held(self._open(self._opener, *with_labels(inputs, labels), "evaluation", self._preparation)) as (
            dataset,
        ):
            return self._evaluate(dataset, cancelled)

    def _open(self, opener: Opener, inputs: Any, labels: Any, use: Purpose, like: Preparation | None) -> Data:
        """Refuses bare labels that would fit the `class_names` of the training data too, and mean others there."""
        data = opener.open(inputs, labels, use, like)
        names = [] if like is None or labels is None else list(like.class_names)
        if names and np.max(labels, initial=0) < len(names):
            known = self.model().class_names
            if known and known[: len(names)] != names:
                raise InvalidError(
                    "the training data numbers its classes otherwise than the model, and these labels could follow "
                    "either. Say which: regio.Data(model, inputs, labels, class_names=...)"
                )
        return data


def evaluate(
    model: Model,
    inputs: Source | Data,
    labels: ArrayLike | None = None,
    *,
    cancelled: Cancelled | None = None,
    progress: bool | None = None,
    **options: Unpack[EvaluateOptions],
) -> Evaluation:
    """Unless the options state a loss, it is the one that the model was tuned with, or that the labels imply."""
    if others := [name for name in options if name not in EvaluateOptions.__optional_keys__]:
        raise TypeError(f"evaluate has no option {others[0]!r}; those of data go to regio.Data")
    opener = Opener(model, options, progress)
    with held(opener.open(inputs, labels, "evaluation")) as (dataset,):
        return _native.evaluate(model, dataset, dict(options), opener.reporter.note, cancelled)


def inspect(
    model: Model,
    data: Source | Data | None = None,
    *,
    validation: Validation | Data | None = None,
    inputs: Arrays | None = None,
    lowered: bool = False,
    after_pass: str = "",
    progress: bool | None = None,
    **options: Unpack[TrainOptions],
) -> Inspection:
    """A dry run of a trainer with these options. What blocks it is listed, not raised.

    Without data, the shapes are those of `inputs` or else the model's.
    """
    opener = Opener(model, options, progress)
    training = None if data is None else opener.open(data, None, "training")
    held_out = None
    if validation is not None:
        held_out = opener.open(*with_labels(validation, None, tuple | list), "evaluation", training)
    with held(training, held_out) as (dataset, validating):
        return _native.inspect(model, dataset, validating, inputs, lowered, after_pass, dict(options))
