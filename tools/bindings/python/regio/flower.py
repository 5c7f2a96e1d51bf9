"""Answers the messages of a Flower server with a `Trainer`. It needs the flwr package; see docs/fleets.md."""

import hashlib
import json
import os
from typing import Any

# Flower reads this as it is imported, so its own commands, which import it first, need it in their environment.
os.environ.setdefault("FLWR_TELEMETRY_ENABLED", "0")

import numpy as np
from flwr.app import Array, ArrayRecord, Message, MetricRecord, RecordDict
from numpy.typing import NDArray

from regio import InvalidError, Trainer

__all__ = ["arrays_of", "evaluate", "set_arrays", "train"]


def arrays_of(trainer: Trainer) -> ArrayRecord:
    """The flat weights as a record of one array, such as a strategy starts from."""
    return _record(trainer, trainer.flat_weights())


def set_arrays(trainer: Trainer, arrays: ArrayRecord) -> None:
    """Sets the flat weights from such a record. One whose weights or classes have other names is refused."""
    trainer.set_flat_weights(_weights(trainer, arrays))


def train(
    message: Message,
    trainer: Trainer,
    inputs: Any,
    labels: Any = None,
    *,
    examples: int = 1,
    clip_norm: float = 0,
    noise_multiplier: float = 0,
) -> Message:
    """Fits from the message's weights, and replies with those plus `Trainer.flat_delta`.

    The only other thing in the reply is `examples`, by which strategies weigh it.
    """
    start = _weights(trainer, _arrays_in(message))
    trainer.set_flat_weights(start)
    trainer.fit(inputs, labels)
    delta = trainer.flat_delta(start, clip_norm=clip_norm, noise_multiplier=noise_multiplier)
    reply = RecordDict({"arrays": _record(trainer, start + delta), "metrics": MetricRecord({"num-examples": examples})})
    return Message(reply, reply_to=message)


def evaluate(message: Message, trainer: Trainer, inputs: Any, labels: Any = None) -> Message:
    """Replies with the `Evaluation` of the message's weights on this data. It has no noise."""
    set_arrays(trainer, _arrays_in(message))
    found = trainer.evaluate(inputs, labels)
    figures = {
        "num-examples": found.examples,
        "loss": found.loss,
        "accuracy": found.accuracy,
        "iou": found.iou,
        "mae": found.mae,
    }
    metrics = MetricRecord({name: figure for name, figure in figures.items() if figure is not None})
    return Message(RecordDict({"metrics": metrics}), reply_to=message)


def _key(trainer: Trainer) -> str:
    """Tells apart what has the same size: adapters on the queries and on the values, or heads for other classes."""
    names = json.dumps([trainer.weight_names, trainer.model().class_names])
    return "regio-" + hashlib.sha256(names.encode()).hexdigest()[:16]


def _record(trainer: Trainer, weights: NDArray[np.float32]) -> ArrayRecord:
    return ArrayRecord({_key(trainer): Array(weights)})


def _weights(trainer: Trainer, arrays: ArrayRecord) -> NDArray[np.float32]:
    key = _key(trainer)
    if list(arrays) != [key]:
        raise InvalidError(
            f"the arrays are named {list(arrays)}, not {[key]}; they must come from regio.flower.arrays_of, "
            "with the same model, options and classes on both sides"
        )
    return np.asarray(arrays[key].numpy(), np.float32)


def _arrays_in(message: Message) -> ArrayRecord:
    records = list(message.content.array_records.values())
    if len(records) != 1:
        raise InvalidError(f"the message has {len(records)} records of arrays, and needs one")
    return records[0]
