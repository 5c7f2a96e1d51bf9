"""Predictions for data in any form."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from regio import _native
from regio._data import Data, Opener, Preparation, example_options, held, is_array, is_path
from regio._examples import is_example, is_pil_image
from regio._native import Model, Prediction

if TYPE_CHECKING:
    from regio._types import Cancelled, Precision, Source


class Predictor(_native.Predictor):
    """Predicts in eval mode. Calls from several threads take turns."""

    def __init__(
        self,
        model: Model,
        *,
        threads: int = 0,
        memory_budget_bytes: int = 0,
        precision: Precision = "float32",
        progress: bool | None = None,
    ) -> None:
        super().__init__(model, threads, memory_budget_bytes, precision)
        self._opener = Opener(model, {"threads": threads, "memory_budget_bytes": memory_budget_bytes}, progress)
        self._specs = {spec.name: spec for spec in model.inputs}

    @property
    def notes(self) -> list[str]:
        """What was decided or skipped in the data that this predictor has opened, as sentences."""
        return list(self._opener.reporter.notes)

    def predict(
        self, inputs: Source | Data, *, top: int = 0, batch_size: int = 16, cancelled: Cancelled | None = None
    ) -> list[Prediction]:
        """One prediction for each example. Besides any data, it takes several paths, or one example alone.

        A str is a path, and a text goes in a dict. `top` keeps only that many of the likeliest classes.
        """
        given: Any = [inputs] if is_path(inputs) or self._is_one_example(inputs) else inputs
        if isinstance(given, Iterator):  # such as Path.glob gives
            first = list(itertools.islice(given, 1))
            given = [*first, *given] if all(map(is_path, first)) else itertools.chain(first, given)
        if isinstance(given, list | tuple) and all(map(is_path, given)):
            with example_options({}, self._opener.run_options, Preparation(), self._opener.reporter) as options:
                return self._predict_each(given, options, top, batch_size, cancelled)
        if is_array(given):
            return self._predict_arrays(given, top, cancelled)
        if isinstance(given, list | tuple) and is_array(given[0]) and not is_example(given[0]):
            given = [(one,) for one in given]
        with held(self._opener.open(given, None, "prediction")) as (dataset,):
            return self._predict_each(dataset, None, top, batch_size, cancelled)

    def _is_one_example(self, given: Any) -> bool:
        """A dict may also hold arrays by name, and a model may call its input "image"."""
        if not isinstance(given, Mapping):
            return is_pil_image(given)
        if given.keys().isdisjoint(self._specs):
            return "image" in given or not all(map(is_array, given.values()))
        shape = self._specs["image"].shape if "image" in given and "image" in self._specs else None
        return shape is not None and (is_pil_image(given["image"]) or np.ndim(given["image"]) < len(shape))
