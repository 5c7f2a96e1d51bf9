"""Each kind of data gives what the command gives, from its files and from memory."""

import json
import os
import subprocess

import jobs
import numpy as np
import pytest
from PIL import Image

import regio

RECIPE = {"learning_rate": 0.01, "steps": 3, "batch_size": 4, "threads": 1}
FLAGS = ["--lr", "0.01", "--steps", "3", "--batch", "4", "--threads", "1"]
FIGURES = ["examples", "loss", "accuracy", "iou", "rmse", "mae", "wer", "map50", "map", "recall"]
FIGURES += ["guess_accuracy", "guess_rmse"]
needs_sound = pytest.mark.skipif(os.environ.get("REGIO_SOUND") == "0", reason="this build reads no sound files")
KINDS = [jobs.photos, jobs.boxes, jobs.texts, jobs.pairs, jobs.completions, jobs.chats, jobs.table]
KINDS += [pytest.param(kind, marks=needs_sound) for kind in (jobs.sounds, jobs.speech)]


def command(*words):
    done = subprocess.run([os.environ["REGIO_PROGRAM"], *map(str, words), "--json"], text=True, capture_output=True)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def evaluation_as_json(found):
    keys = ["name", "labelled", "predicted", "correct"]
    classes = [{key: getattr(one, key) for key in keys + ["ap50"] * (one.ap50 is not None)} for one in found.classes]
    return {name: getattr(found, name) for name in FIGURES} | {"classes": classes}


def prediction_as_json(found):
    def ranked(one):
        return {"name": one.name, "index": one.index, "probability": one.probability}

    parts = {
        "example": found.example,
        "classes": [ranked(one) for one in found.classes] or None,
        "boxes": found.boxes and [ranked(one) | {"box": list(one.box)} for one in found.boxes],
        "text": found.text,
        "values": None if found.values is None else found.values.tolist(),
    }
    return {name: part for name, part in parts.items() if part is not None}


@pytest.mark.filterwarnings("ignore:The tuned model validates worse")
@pytest.mark.parametrize("kind", KINDS)
def test_losses_figures_and_predictions(kind, tmp_path):
    job, tuned, log = kind(tmp_path), tmp_path / "tuned.onnx", tmp_path / "log.jsonl"
    (wanted,) = command(
        "finetune", job.model, "--data", job.data, "--val", job.data, *FLAGS, "--out", tuned, "--log", log
    )
    records = [json.loads(line) for line in log.read_text().splitlines()]
    (evaluation,) = command("eval", tuned, "--data", job.data)
    to_predict = job.to_predict or job.data
    predictions = command("predict", tuned, to_predict, "--top", "2") if job.unlabelled else []

    for data, new in ((job.data, to_predict), (job.examples, job.unlabelled)):
        trainer, steps, validations = regio.Trainer(regio.Model.load(job.model), data, **RECIPE), [], []
        result = trainer.fit(
            validation=data, on_step=steps.append, on_validation=lambda *heard, kept=validations: kept.append(heard)
        )
        assert [report.loss for report in steps] == [record["loss"] for record in records if "loss" in record]
        assert [(step, found.loss) for step, found in validations] == [
            (record["step"], record["val_loss"]) for record in records if "val_loss" in record
        ]
        assert (result.steps, result.kept_step) == (3, wanted["kept_step"])
        assert evaluation_as_json(result.before) == wanted["before"]
        assert evaluation_as_json(result.after) == evaluation_as_json(trainer.evaluate(data)) == wanted["after"]
        assert evaluation_as_json(regio.evaluate(trainer.model(), data)) == evaluation
        if predictions:
            found = [prediction_as_json(one) for one in regio.Predictor(trainer.model()).predict(new, top=2)]
            unnamed = [] if new is to_predict else ["example"]
            assert jobs.without(found, *unnamed) == jobs.without(predictions, *unnamed)


def test_options_reach_the_validation_data_and_the_recipe(tmp_path):
    job = jobs.photos(tmp_path)
    model = regio.Model.load(job.model)
    flags = [
        job.model,
        "--data",
        job.data,
        "--val",
        job.data,
        *FLAGS,
        "--image-size",
        "8x12",
        "--flip",
        "--mean",
        "0.1,0.2,0.3",
    ]
    data = regio.Data(model, job.data, size=(8, 12), flip=True, mean=np.array([0.1, 0.2, 0.3]))
    (wanted,) = command("finetune", *flags, "--out", tmp_path / "tuned.onnx")
    assert regio.Trainer(model, data, **RECIPE).fit(validation=str(job.data)).after.loss == wanted["after"]["loss"]
    with pytest.raises(regio.InvalidError, match="prepared"):
        regio.Trainer(model, data, **RECIPE).fit(validation=regio.Data(model, job.data, size=16))

    (wanted,) = command("inspect", *flags)
    found = regio.inspect(model, data, validation=job.data, **RECIPE)
    for name in ("recipe", "trained_parameters", "forward_flops", "step_flops", "micro_batch", "train_blockers"):
        assert getattr(found, name) == wanted[name]
    assert found.inputs[0].shape == [4, 3, 8, 12]
    assert [(one.name, one.trains) for one in found.weights] == [
        (one["name"], one["trains"]) for one in wanted["weights"]
    ]


def test_a_detector_validates_on_its_own_split_and_draws(tmp_path):
    job, photo = jobs.boxes(tmp_path), jobs.placed(tmp_path / "images/val/new.png")
    Image.fromarray(jobs.noisy_photo(9)).save(photo)
    jobs.placed(tmp_path / "labels/val/new.txt").write_text("0 0.5 0.5 0.5 0.5\n")
    job.data.write_text(job.data.read_text() + "val: images/val\n")
    model = regio.Model.load(job.model)
    assert (
        regio.Trainer(model, job.data, **RECIPE).fit().after.examples == regio.evaluate(model, job.data).examples == 1
    )
    assert regio.evaluate(model, regio.Data(model, job.data, use="evaluation", split="train")).examples == 6

    (found,) = regio.Predictor(model).predict(photo)
    assert found.boxes
    regio.draw_boxes(found.example, found.boxes, tmp_path / "drawn.png")
    command("predict", job.model, photo, "--draw", tmp_path / "wanted")
    assert (tmp_path / "drawn.png").read_bytes() == (tmp_path / "wanted/new.png").read_bytes()


@pytest.mark.parametrize(
    ("options", "flags"), [({}, []), ({"system": "on"}, ["--system", "on"]), ({"raw": True}, ["--raw"])]
)
def test_answers_with_the_models_own_tokenizer(options, flags, tmp_path):
    job = jobs.chats(tmp_path)
    drawing = ["--temperature", "1", "--repetition-penalty", "50", "--max-tokens", "8"]
    (wanted,) = command("generate", job.model, "--prompt", "fan", *drawing, *flags)
    generator = regio.Generator(regio.Model.load(job.model))
    answer = generator.generate("fan", temperature=1, repetition_penalty=50, max_tokens=8, **options)
    assert (answer.text, answer.tokens, answer.ending) == (wanted["text"], wanted["tokens"], wanted["ending"])
    with pytest.raises(regio.InvalidError, match="system prompt"):
        generator.generate([1], system="on")
