"""A model's own inputs, from examples that are asked for one by one, as those of a PyTorch data set are."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from regio._errors import InvalidError
from regio._native import Model

# A flip of every second photo goes unnoticed once in 65,000 times.
_ROWS_TO_COMPARE = 16


class TensorRows:
    def __init__(self, model: Model, item_at: Callable[[int], Any]) -> None:
        self._specs = {spec.name: spec for spec in model.inputs}
        self._item_at = item_at

    def read(self, row: int) -> tuple[dict[str, NDArray[Any]], NDArray[Any] | None]:
        """The inputs and the label of a row, as a batch of one."""
        item = self._item_at(row)
        inputs, label, *rest = (*item, None) if isinstance(item, tuple) and item else (item, None)
        if len(rest) > 1 or not (isinstance(inputs, Mapping) or len(self._specs) == 1):
            raise InvalidError(f"row {row} must be a pair (inputs, label); several inputs go in a dict, by name")
        named = inputs if isinstance(inputs, Mapping) else dict.fromkeys(self._specs, inputs)
        batch = {name: self._batch_of(name, np.asarray(array)) for name, array in named.items()}
        return batch, None if label is None else np.asarray(label)[None]

    def varies(self, count: int) -> bool:
        """Whether reading a row again gives other inputs, as random transforms do."""

        def content(row: int) -> list[bytes]:
            return [array.tobytes() for array in self.read(row % count)[0].values()]

        return count > 0 and any(content(row) != content(row) for row in range(_ROWS_TO_COMPARE))

    def _batch_of(self, name: str, array: NDArray[Any]) -> NDArray[Any]:
        spec = self._specs.get(name)
        if spec is None:
            return array[None]
        is_photo = array.dtype == np.uint8 and array.ndim == 3 and (array.shape[2] in (3, 4) or array.shape[0] == 3)
        if is_photo and spec.dtype is not None and spec.dtype.kind == "f":
            raise InvalidError(
                f'the input "{name}" takes floats, but got uint8 pixels. A photo goes in a dict, as in '
                '{"image": pixels}, so that it is prepared; convert any other array to float32'
            )
        return array if spec.batch_axis is None else np.expand_dims(array, spec.batch_axis)
