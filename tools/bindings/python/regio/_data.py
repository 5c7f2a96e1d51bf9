"""Examples of every kind, as one class."""

from __future__ import annotations

import itertools
import os
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np

from regio import _examples
from regio._errors import InvalidError
from regio._native import Dataset, ExampleOptions, Model, Tokenizer, Use
from regio._reporter import Reporter
from regio._tensor_rows import TensorRows

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from typing_extensions import Unpack

    from regio._types import DataOptions, Path, Source

Purpose: TypeAlias = Literal["training", "evaluation", "prediction"]


@dataclass(frozen=True)
class Preparation:
    """What it takes to prepare other data alike, without keeping the examples."""

    options: Mapping[str, Any] = field(default_factory=dict)
    class_names: Sequence[str] = ()  # those that the caller gave
    metadata: Mapping[str, str] = field(default_factory=dict)
    found_names: Sequence[str] = ()  # those that the data has


class Data:
    """Examples for `model`. Threads may share it, and take turns unless it holds arrays.

    `inputs` is a path; an iterable of dicts, such as {"image": pixels, "label": "cat"}; arrays, with their `labels`; or
    a sequence of (inputs, label) pairs, which are read when they are needed. A function of the row, with a `count`,
    serves as a sequence. Data that is `like` the training data takes its options, and is for evaluation by default.
    """

    def __init__(
        self,
        model: Model,
        inputs: Source | Callable[[int], Any],
        labels: ArrayLike | None = None,
        *,
        class_names: Sequence[str] = (),
        count: int | None = None,
        use: Purpose | None = None,
        like: Data | Preparation | None = None,
        progress: bool | None = None,
        on_note: Callable[[str], object] | None = None,
        _run_options: Mapping[str, Any] | None = None,
        **options: Unpack[DataOptions],
    ) -> None:
        use = use or ("training" if like is None else "evaluation")
        if use not in Use.__members__:
            raise InvalidError(f'use is "{use}", but must be one of: {" ".join(Use.__members__)}')
        source: Any = _Calls(inputs, count) if callable(inputs) or count is not None else inputs
        if use != "prediction":
            source, labels = with_labels(source, labels)
        kind, source = _classified(source, labels is not None)
        if isinstance(class_names, str | Mapping | Set) or not all(isinstance(name, str) for name in class_names):
            raise TypeError("class_names must be a list of names, in the order of their numbers")
        if len(set(class_names)) < len(class_names):
            raise InvalidError("class_names has a name twice")
        if kind == "path" and len(class_names) > 0:
            raise TypeError("a path takes no class_names, since its files name their classes")
        if kind in ("arrays", "rows") and options:
            raise TypeError(f"arrays go to the model as they are, so {', '.join(options)} cannot apply to them")

        self._reporter = Reporter(progress, on_note)
        self._lock = None if kind == "arrays" else threading.RLock()
        self._process = os.getpid()
        earlier = like._preparation if isinstance(like, Data) else like or Preparation()
        settings: dict[str, Any] = {**earlier.options, "split": None, **options}
        names = list(class_names) or ([] if kind == "arrays" and labels is None else list(earlier.class_names))

        if kind == "arrays":
            self._dataset = Dataset.of_arrays(model, source, labels, names)
        elif kind == "rows":
            rows, size = TensorRows(model, source.__getitem__), len(source)
            self._dataset = Dataset.of_function(model, rows.read, size, names, rows.varies(size))
        else:
            if kind == "examples":
                label_key = None if use == "prediction" else str(settings.get("label") or "label")
                source = _examples.converted(source, names, label_key, _listed(settings.get("ignored")))
            known = replace(earlier, found_names=names or earlier.found_names)
            with example_options(settings, _run_options or {}, known, self._reporter) as opening:
                self._dataset = Dataset.open(source, model, opening, Use[use])
        self._preparation: Preparation = Preparation(settings, names, self._dataset.metadata, self.class_names)

    def __len__(self) -> int:
        return len(self._dataset)

    def __repr__(self) -> str:
        classes = f" of {len(self.class_names)} classes" if self.class_names else ""
        return f"<regio.Data: {len(self)} examples{classes}>"

    @property
    def class_names(self) -> list[str]:
        """What label 0, 1, ... is called, if the data names its classes."""
        return self._dataset.class_names

    @property
    def notes(self) -> list[str]:
        """What was decided or skipped, as sentences."""
        return list(self._reporter.notes)


ArrayData = Data


class TextData(Data):
    @classmethod
    def load(cls, path: Path, model: Model, tokenizer: Tokenizer, *, max_length: int = 0, label: str = "") -> TextData:
        """The `Data` of a file of text, whose notes are also warnings."""
        return cls(model, path, tokenizer=tokenizer, max_length=max_length, label=label, on_note=warnings.warn)


class Opener:
    """Opens what a caller gives as data, under the threads, budget and scratch directory of the run."""

    def __init__(self, model: Model, run_options: Mapping[str, Any], progress: bool | None) -> None:
        self.model, self.run_options, self.reporter = model, run_options, Reporter(progress)

    def showing(self, progress: bool | None) -> Opener:
        """One that keeps its notes with this one's."""
        other = Opener(self.model, self.run_options, self.reporter.shows if progress is None else progress)
        other.reporter.notes = self.reporter.notes
        return other

    def open(self, inputs: Any, labels: Any, use: Purpose, like: Data | Preparation | None = None) -> Data:
        if isinstance(inputs, Data):
            if labels is not None:
                raise TypeError("Data takes no labels, since it has its own")
            return inputs
        if labels is not None:
            like = None  # bare numbers count among the model's classes
        shows, note = self.reporter.shows, self.reporter.note
        return Data(
            self.model, inputs, labels, use=use, like=like, progress=shows, on_note=note, _run_options=self.run_options
        )


def with_labels(given: Any, labels: Any = None, pair_types: Any = tuple) -> tuple[Any, Any]:
    """The inputs and the labels, also where arrays come with theirs as a pair."""
    is_pair = labels is None and isinstance(given, pair_types) and len(given) == 2
    if is_pair and not isinstance(given[0], tuple) and not _examples.is_example(given[1]):
        return given[0], given[1]
    return given, labels


@contextmanager
def example_options(
    options: Mapping[str, Any], run_options: Mapping[str, Any], like: Preparation, reporter: Reporter
) -> Iterator[ExampleOptions]:
    """The library's options, which show a bar inside this block if opening takes long."""
    settings = [(name, text) for name, value in options.items() for text in _texts_of(name, value)]
    with reporter.bar(desc="opening", unit=" examples", leave=False) as bar:
        yield ExampleOptions(settings, dict(run_options), dict(like.metadata), like.found_names, reporter.note, bar)


@contextmanager
def held(*wanted: Data | None) -> Iterator[list[Any]]:
    """The Dataset of each, or None, for this thread alone. All threads lock in one order, so that none is stuck."""
    with ExitStack() as stack:
        for data in sorted(wanted, key=id):
            if data is None or data._lock is None:
                continue
            if not data._lock.acquire(blocking=data._process == os.getpid()):
                raise InvalidError("another thread was using this data when the process forked; open it again")
            stack.callback(data._lock.release)
            data._process = os.getpid()
        yield [None if data is None else data._dataset for data in wanted]


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def is_array(value: Any) -> bool:
    """An array of any library, a buffer, or arrays by name."""
    if any(hasattr(value, name) for name in ("__array__", "__array_interface__", "__dlpack__", "keys")):
        return not (_examples.is_pil_image(value) or np.isscalar(value))
    try:
        memoryview(value)
    except TypeError:
        return False
    return True


def _classified(source: Any, has_labels: bool) -> tuple[Literal["path", "arrays", "examples", "rows"], Any]:
    """The kind of a source, and what to read it from, since looking at an iterator uses up its first item."""
    if is_path(source):
        if has_labels:
            raise TypeError("a path takes no labels, since its files have their own")
        return "path", source
    if isinstance(source, Mapping) and any(isinstance(value, str) for value in source.values()):
        raise TypeError("a dict holds arrays by name; examples go in a list, even if there is only one")
    if is_array(source):
        return "arrays", source
    is_sequence = hasattr(source, "__len__") and hasattr(source, "__getitem__")
    if not is_sequence and not isinstance(source, Iterable):
        raise TypeError(f"data must be a path, arrays or an iterable of examples, but is a {type(source).__name__}")
    items = iter(source) if isinstance(source, Iterable) else map(source.__getitem__, range(len(source)))
    first = list(itertools.islice(items, 1))
    if any(map(_examples.is_example, first)) or not (first or has_labels):
        if has_labels:
            raise TypeError('labels go only with arrays; an example holds its own, as in {"image": ..., "label": ...}')
        return "examples", itertools.chain(first, items)
    if any(map(is_path, first)):
        raise TypeError('data must be one path; a text goes in a dict, as in [{"text": ...}]')
    if not is_sequence:
        raise TypeError("an iterator must give dicts; arrays are read many times, so they need a list or the like")
    is_nested_list = isinstance(source, list | tuple) and not any(map(_is_tensor_row, first))
    return "arrays" if has_labels or is_nested_list else "rows", source


def _is_tensor_row(item: Any) -> bool:
    return isinstance(item, tuple) and len(item) in (1, 2) and not np.isscalar(item[0])


class _Calls:
    """A function of the row as a sequence."""

    def __init__(self, function: Any, count: int | None) -> None:
        if not callable(function) or count is None:
            raise TypeError("a function that gives examples and their count go together")
        self._function, self._count = function, count

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, row: int) -> Any:
        return self._function(row)


def _listed(value: Any) -> list[Any]:
    return [] if value is None else [value] if is_path(value) or np.ndim(value) == 0 else list(value)


def _texts_of(name: str, value: Any) -> list[bytes]:
    """What regio::set_option gets, in one call for each."""

    def word(part: Any) -> bytes:
        if isinstance(part, bool | np.bool_):
            return b"true" if part else b"false"
        return os.fsencode(part if is_path(part) else str(part))

    words = [word(part) for part in _listed(value)]
    return words if name == "ignored" or not words else [b",".join(words)]
