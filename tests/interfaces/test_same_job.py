"""One job gives the command's losses and predictions through every interface."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

sys.path.append(str(Path(__file__).resolve().parents[2] / "tools/dev/interfaces"))
from launch import PROGRAMS, ROOT, command, finetune, job

MODEL = ROOT / "tools/cli/demo/fashion.onnx"
CLASSES = ["lying", "upright", "überkreuz 🧵"]


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """Noisy stripes in colour, of sizes that the model does not take. Their pixels also go to photos.json."""
    folder = tmp_path_factory.mktemp("job") / "photos"
    random = np.random.default_rng(0)
    images, labels = [], []
    for label, name in enumerate(CLASSES):
        (folder / name).mkdir(parents=True)
        for number in range(8):
            y, x = np.indices(random.integers(30, 60, 2))
            stripes = [y // 4, x // 4, x // 4 + y // 4][label] % 2
            image = Image.fromarray((stripes[..., None] * 100 + random.integers(0, 156, (*y.shape, 3))).astype("u1"))
            image.save(folder / name / f"{number}.png")
            images.append({"data": list(image.convert("RGBA").tobytes()), "width": image.width, "height": image.height})
            labels.append(label)
    folder.with_suffix(".json").write_text(json.dumps({"images": images, "labels": labels, "classNames": CLASSES}))
    return folder


@pytest.fixture(scope="module")
def expected(photos):
    steps, result = finetune(MODEL, photos, "--flip --batch 4 --steps 6 --val-split 0.25 --precision float32")
    classes = [line["classes"][0] for line in command("predict", photos.with_name("tuned.onnx"), photos)]
    assert len(steps) == 6
    assert len(classes) == 24
    assert {best["name"] for best in classes} >= set(CLASSES)
    losses = [*(("step", step["loss"]) for step in steps), ("after", result["after"]["loss"])]
    return losses + [(best["name"], best["probability"]) for best in classes]


@pytest.mark.parametrize("interface", PROGRAMS)
def test_losses_and_predictions_are_the_commands(interface, photos, expected):
    if interface == "JavaScript":  # its narrower vectors add in another order
        expected = [(name, pytest.approx(number, rel=1e-3)) for name, number in expected]
    assert job(interface, MODEL, photos) == expected
