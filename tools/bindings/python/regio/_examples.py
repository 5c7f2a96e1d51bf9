"""Photos, sounds and rows of text in the forms that Python has them, as the library takes them."""

import json
import math
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from regio._errors import InvalidError

_EXIF_ORIENTATION = 0x0112
_MOST_CHANNELS = 8


@dataclass
class Example:
    """As regio::Example."""

    pixels: NDArray[np.uint8] | None = None  # [height, width, channels]
    orientation: int = 0
    boxes: list[tuple[str, list[float]]] = field(default_factory=list)
    samples: NDArray[np.float32] | None = None  # [frames, channels]
    rate: int = 0
    fields: dict[str, str] = field(default_factory=dict)
    json: str = ""


class _Refusal(Exception):
    """Says what is wrong with an example, and becomes an error that says which one it is."""


def is_pil_image(value: object) -> bool:
    return "PIL.Image" in sys.modules and isinstance(value, sys.modules["PIL.Image"].Image)


def is_example(item: object) -> bool:
    """A dict, a PIL image, or such an image with its label."""
    is_labelled_photo = isinstance(item, tuple) and len(item) == 2 and is_pil_image(item[0])
    return isinstance(item, Mapping) or is_pil_image(item) or is_labelled_photo


def converted(
    items: Iterable[Any], class_names: Sequence[str], label_key: str | None, ignored: Collection[str]
) -> Iterator[Example]:
    """`label_key` is None where labels are not read."""
    for row, item in enumerate(items):
        try:
            example = _example_of(_with_names(_dict_of(item, ignored), class_names, label_key))
        except _Refusal as refusal:
            raise InvalidError(f"example {row}: {refusal}") from None
        yield example


def _dict_of(item: Any, ignored: Collection[str]) -> dict[str, Any]:
    """What is ignored may be of any type. Its key stays, so that the library knows of it."""
    if not is_example(item):
        raise _Refusal(f"it must be a dict, like those before it, but is a {type(item).__name__}")
    if isinstance(item, Mapping):
        return {_word_of("a key", key): "" if key in ignored else value for key, value in item.items()}
    return {"image": item} if is_pil_image(item) else {"image": item[0], "label": item[1]}


def _with_names(item: dict[str, Any], class_names: Sequence[str], label_key: str | None) -> dict[str, Any]:
    def named(given: Any) -> Any:
        label = _plain(given)
        if not class_names or (isinstance(label, str) and (label in class_names or not label.isdecimal())):
            return label
        if not (isinstance(label, str | int) or (isinstance(label, float) and label.is_integer())):
            raise _Refusal(f"with class_names, a class must be one name or number, but is {label!r}")
        if not 0 <= int(label) < len(class_names):
            raise _Refusal(f"its class is {label}, but class_names has {len(class_names)} names")
        return class_names[int(label)]

    if "image" in item and "boxes" in item:
        if not isinstance(item["boxes"], Iterable):
            raise _Refusal(f'"boxes" must be a list, which may be empty, but is {item["boxes"]!r}')
        item["boxes"] = [(named(box[0]), box[1:]) for box in map(_box_of, item["boxes"])]
    if label_key in item:
        item[label_key] = named(item[label_key])
    elif class_names and label_key is not None and "boxes" not in item:
        raise _Refusal(f'class_names need a "{label_key}" or "boxes"; the option label names another key')
    return item


def _example_of(item: dict[str, Any]) -> Example:
    if "image" in item:
        pixels, orientation = _photo_of(item.pop("image"))
        boxes = [(_word_of("the class of a box", name), edges) for name, edges in item.pop("boxes", ())]
        example = Example(pixels, orientation, boxes)
    elif "samples" in item:
        rate = _plain(item.pop("rate", None))
        if not isinstance(rate, Real) or not float(rate).is_integer() or abs(float(rate)) >= 2**63:
            raise _Refusal(f'"samples" need their "rate", a whole number of Hz, but it is {rate}')
        example = Example(samples=_samples_of(item.pop("samples")), rate=int(float(rate)))
    else:
        if name := next((name for name, value in item.items() if _is_nan(_plain(value))), None):
            raise _Refusal(f'"{name}" is NaN, as a missing value of a table is')
        return Example(json=_unicode(json.dumps(item, default=_json_value, ensure_ascii=False)))
    example.fields = {name: _word_of(f'"{name}"', value) for name, value in item.items()}
    return example


def _plain(value: Any) -> Any:
    """Python's own number for a scalar of NumPy or PyTorch."""
    return value.item() if getattr(value, "ndim", None) == 0 else value


def _is_nan(value: Any) -> bool:
    return isinstance(value, float) and math.isnan(value)


def _word_of(what: str, value: Any) -> str:
    value = _plain(value)
    if isinstance(value, str | int) and not isinstance(value, bool):
        return _unicode(value if isinstance(value, str) else str(int(value)))
    raise _Refusal(f"{what} must be a str or an int, but is a {type(value).__name__}")


def _unicode(text: str) -> str:
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise _Refusal(f"it holds {text[error.start]!r}, which is no character of Unicode") from None
    return text


def _json_value(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if getattr(value, "ndim", None) == 0:
        return value.item()
    raise _Refusal(
        f'a row of text cannot hold a {type(value).__name__}. A photo goes under "image" and a sound under "samples"; '
        "the model's own inputs go in a pair (inputs, label)"
    )


def _box_of(box: Any) -> list[Any]:
    values = [_plain(value) for value in box] if isinstance(box, Iterable) else []
    if len(values) != 5 or not all(isinstance(edge, Real) for edge in values[1:]):
        raise _Refusal(f"a box must be (class, left, top, right, bottom), but is {box!r}")
    name, *edges = values
    is_whole = isinstance(name, float) and name.is_integer()  # as in an array of boxes
    return [int(name) if is_whole else name, *map(float, edges)]


def _photo_of(image: Any) -> tuple[NDArray[np.uint8], int]:
    """The pixels, and EXIF's code for turning them upright."""
    if not is_pil_image(image):
        return _pixels_of(np.asarray(image)), 0
    if image.mode.startswith(("I", "F")):
        raise _Refusal(f"a PIL image must have 8 bits for each channel, but its mode is {image.mode}")
    is_transparent = image.mode.endswith(("A", "a")) and image.mode != "LAB" or "transparency" in image.info
    pixels = np.asarray(image.convert("RGBA" if is_transparent else "L" if image.mode in ("L", "1") else "RGB"))
    orientation = image.getexif().get(_EXIF_ORIENTATION)
    return _pixels_of(pixels), orientation if orientation in range(1, 9) else 0


def _pixels_of(array: NDArray[Any]) -> NDArray[np.uint8]:
    if array.dtype.kind in "OSU":
        raise _Refusal('"image" must be an array or a PIL image; PIL.Image.open reads one from a file')
    if array.dtype != np.uint8:
        raise _Refusal(
            f'"image" must be uint8, from 0 to 255, but is {array.dtype}. An array that is already prepared for the '
            "model goes in a pair (inputs, label)"
        )
    if array.ndim == 2:
        return array[:, :, None]
    if array.ndim != 3 or array.shape[2] not in (1, 3, 4):
        raise _Refusal(
            f'"image" must be [height, width] or [height, width, 1, 3 or 4], but is {list(array.shape)}. '
            "If the channels come first, np.moveaxis(image, 0, -1) puts them last"
        )
    return array


def _samples_of(samples: Any) -> NDArray[np.float32]:
    array = np.asarray(samples)
    if array.dtype.name == "int16":
        array = array / np.float32(32768)
    if array.dtype.kind != "f":
        raise _Refusal(f'"samples" must be floats from -1 to 1, or int16, but are {array.dtype}')
    if array.ndim == 1:
        array = array[:, None]
    elif array.ndim != 2 or min(array.shape) > _MOST_CHANNELS:
        raise _Refusal(f'"samples" must be one sound of up to {_MOST_CHANNELS} channels, but are {list(array.shape)}')
    elif array.shape[0] < array.shape[1]:
        array = array.T  # librosa and torchaudio put the channels first
    return np.asarray(array, np.float32)
