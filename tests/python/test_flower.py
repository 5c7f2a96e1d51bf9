"""The Flower client, without a server. `tools/check_platform.sh fleet` installs Flower and runs these."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import regio

flower = pytest.importorskip("regio.flower")
app = pytest.importorskip("flwr.app")

DEMO = Path(__file__).parents[2] / "tools/cli/demo"
IMAGES, LABELS = (np.load(DEMO / "rotated-train.npz")[name][:64] for name in ("image", "labels"))


def make_trainer(**options):
    return regio.Trainer(regio.Model.load(DEMO / "fashion.onnx"), **{"lora_rank": 2, "steps": 8, **options})


def message_with(**records):
    metadata = app.Metadata(1, "id", 1, 2, "", "", 0.0, 1e12, "train")
    return app.Message(content=app.RecordDict(records), metadata=metadata)


def flat_in(reply):
    (weights,) = reply.content["arrays"].to_numpy_ndarrays()
    return weights


def test_regio_alone_does_not_import_flower():
    subprocess.run([sys.executable, "-c", "import regio, sys; assert 'flwr' not in sys.modules"], check=True)


def test_a_client_fits_from_the_servers_weights():
    server = make_trainer(seed=1)
    reply = flower.train(message_with(arrays=flower.arrays_of(server)), make_trainer(), IMAGES, LABELS, examples=64)
    expected = make_trainer()
    expected.set_flat_weights(server.flat_weights())
    expected.fit(IMAGES, LABELS)
    np.testing.assert_allclose(flat_in(reply), expected.flat_weights(), rtol=0, atol=1e-7)
    assert dict(reply.content["metrics"]) == {"num-examples": 64}

    scores = flower.evaluate(message_with(arrays=reply.content["arrays"]), server, IMAGES, LABELS).content["metrics"]
    found = expected.evaluate(IMAGES, LABELS)
    assert dict(scores) == pytest.approx({"num-examples": 64, "loss": found.loss, "accuracy": found.accuracy})


def test_the_reply_is_clipped_and_noised():
    start, message = make_trainer().flat_weights(), message_with(arrays=flower.arrays_of(make_trainer()))
    clipped = flat_in(flower.train(message, make_trainer(), IMAGES, LABELS, clip_norm=0.01))
    assert np.linalg.norm(clipped - start) == pytest.approx(0.01, rel=1e-3)
    noised = flower.train(message, make_trainer(), IMAGES, LABELS, clip_norm=0.01, noise_multiplier=3)
    assert np.std(flat_in(noised) - clipped) == pytest.approx(0.03, rel=0.1)
    assert dict(noised.content["metrics"]) == {"num-examples": 1}


def test_a_head_for_other_classes_is_refused_though_its_size_fits():
    model = regio.Model.load(DEMO / "fashion.onnx")
    first, other = (
        regio.Trainer(model, regio.ArrayData(model, IMAGES, LABELS % 2, class_names=names), train_head=True)
        for names in (["cat", "dog"], ["dog", "fox"])
    )
    assert first.flat_size == other.flat_size
    with pytest.raises(regio.InvalidError, match="same model, options and classes"):
        flower.set_arrays(first, flower.arrays_of(other))
    with pytest.raises(regio.InvalidError, match="0 records of arrays"):
        flower.train(message_with(), first, IMAGES, LABELS)
