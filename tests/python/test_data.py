"""The forms that data may take, and what happens while it is read."""

import datetime
import gc
import io
import logging
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import jobs
import numpy as np
import pytest
from PIL import Image

import regio


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return jobs.photos(tmp_path_factory.mktemp("photos"))


@pytest.fixture(scope="module")
def model(photos):
    return regio.Model.load(photos.model)


def scores(model, inputs):
    return [[one.probability for one in found.classes] for found in regio.Predictor(model).predict(inputs)]


def test_five_lines_tune_on_a_folder(photos, tmp_path):
    trainer = regio.Trainer(regio.Model.load(photos.model), str(photos.data), validation_split=0.2)
    result = trainer.fit()
    trainer.save_model(tmp_path / "tuned.onnx")
    (found,) = regio.Predictor(trainer.model()).predict(str(photos.data / "dog/7.png"), top=1)
    assert (result.after.accuracy, len(result.validation_rows)) == (1, 2)
    assert repr(found).startswith(
        f"Prediction(example='{photos.data}/dog/7.png', classes=[ClassProbability(name='dog', "
    )
    assert repr(result.after) == f"Evaluation(examples=2, loss={result.after.loss:.5g}, accuracy=1)"
    assert repr(trainer.data) == "<regio.Data: 10 examples of 2 classes>"


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "LA", "P", "1"])
def test_a_pil_image_gives_what_its_file_gives(mode, model, tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (20, 24, 4), np.uint8)
    exif = Image.Exif()
    exif[0x0112] = 6  # turned by a quarter
    Image.fromarray(pixels).convert(mode).save(tmp_path / "photo.png", exif=exif)
    with Image.open(tmp_path / "photo.png") as image:
        assert scores(model, image) == scores(model, {"image": image}) == scores(model, tmp_path / "photo.png")


def test_pixels_may_lie_in_any_order(model):
    pixels = jobs.noisy_photo(0)[::-1, ::2]
    assert scores(model, {"image": pixels}) == scores(model, [Image.fromarray(pixels)])
    assert scores(model, {"image": pixels[..., 0]}) == scores(model, [Image.fromarray(pixels[..., 0])])


@pytest.mark.parametrize(
    ("example", "reason"),
    [
        ({"image": np.zeros((8, 8, 3)), "label": "cat"}, "must be uint8"),
        ({"image": np.zeros((3, 8, 8), "B"), "label": "cat"}, "channels come first"),
        ({"image": Image.new("I;16", (8, 8)), "label": "cat"}, "8 bits"),
        ({"image": "cat.jpg", "label": "cat"}, "PIL.Image.open"),
        ({"image": np.zeros((8, 8), "B"), "label": 0.5}, "str or an int"),
        ({"image": np.zeros((8, 8), "B"), "boxes": [(1, 2, 3, 4)]}, "a box must be"),
        ({"samples": np.zeros(8, "i"), "rate": 8000}, "or int16"),
        ({"samples": np.zeros(8)}, "rate"),
        ({"samples": np.zeros((16, 99)), "rate": 8000}, "one sound"),
        ({"pixels": np.zeros((8, 8))}, 'goes under "image"'),
        ({"samples": np.zeros(8), "rate": 1e30}, "rate"),
        ({"image": np.zeros((8, 8), "B"), "boxes": None}, "must be a list"),
        ({"image": np.zeros((8, 8), "B"), "label": "caf\udce9"}, "no character"),
        ({"text": "caf\udce9"}, "no character"),
        ({"text": np.nan}, '"text" is NaN'),
        (7, "must be a dict"),
    ],
)
def test_a_wrong_example_is_refused_by_its_number(example, reason, photos, model):
    with pytest.raises(regio.InvalidError, match=f"example 1: .*{reason}"):
        regio.Data(model, [photos.examples[0], example])


def test_what_would_be_misread_or_ignored_is_refused(photos, model):
    with pytest.raises(regio.InvalidError, match="zero byte"):
        regio.Data(model, f"{photos}\0more")
    pixels, array = jobs.noisy_photo(0), np.zeros((2, 3, 8, 8), "f")
    for call, reason in [
        (lambda: regio.Predictor(model).predict([pixels]), "takes floats"),
        (lambda: regio.Data(model, [(pixels, 0)]), "takes floats"),
        (lambda: regio.Data(model, [(pixels.T, 0)]), "takes floats"),
        (lambda: regio.Data(model, photos.examples[0]), "go in a list"),
        (lambda: regio.Data(model, [{"image": pixels, "class": 0}], class_names=["a"]), 'need a "label"'),
        (lambda: regio.Data(model, [{"image": pixels, "label": [0]}], class_names=["a"]), "one name or number"),
        (lambda: regio.Data(model, photos.examples, class_names={"cat", "dog"}), "in the order"),
        (lambda: regio.Data(model, photos.examples, class_names=["cat", "cat"]), "twice"),
        (lambda: regio.Data(model, array, [0, 1], flip=True), "flip cannot apply"),
        (lambda: regio.Data(model, photos.examples, [0] * 10), "labels go only"),
        (lambda: regio.Data(model, photos.data, class_names=["a", "b"]), "no class_names"),
        (lambda: regio.Data(model, photos.data, size="large"), "size needs"),
        (lambda: regio.Data(model, zip(array, [0, 1], strict=True)), "read many times"),
        (lambda: regio.Trainer(model, photos.data, flip=True), "pass it to regio.Data"),
        (lambda: regio.Trainer(model).fit(), "fit needs data"),
        (lambda: regio.evaluate(model, photos.data, epochs=1), "no option 'epochs'"),
    ]:
        with pytest.raises((TypeError, regio.InvalidError), match=reason):
            call()


def test_samples_may_be_floats_or_have_channels(tmp_path):
    job = jobs.sounds(tmp_path)
    model, whole = regio.Model.load(job.model), job.examples[0]["samples"]
    floats = whole / 32768
    both = np.stack([floats * 2, floats * 0])
    found = scores(model, [{"samples": samples, "rate": 16000} for samples in (whole, floats, both, both.T)])
    assert found[1:] == found[:1] * 3


class MapStyle:
    """As PyTorch's data sets, it cannot be iterated."""

    def __init__(self, item_at, count):
        self.item_at, self.count = item_at, count

    def __len__(self):
        return self.count

    def __getitem__(self, row):
        return self.item_at(row)


def test_numbers_count_among_class_names_also_in_validation(photos, model):
    numbered = MapStyle(lambda row: (Image.fromarray(photos.examples[row]["image"]), np.int64(row < 5)), 10)
    trainer = regio.Trainer(model, regio.Data(model, numbered, class_names=["dog", "cat"], size=16))
    assert trainer.fit(validation=numbered).after.loss == trainer.evaluate(photos.data).loss
    assert trainer.evaluate(photos.data).accuracy == 1


@pytest.mark.parametrize("number", [int, float, str, np.uint8])
def test_class_names_apply_to_a_label_of_any_type_and_key(number, photos, model):
    examples = [{"image": one["image"], "kind": number(k // 5)} for k, one in enumerate(photos.examples)]
    named = regio.Data(model, examples, label="kind", class_names=["狗", "chát"], size=8)
    assert named.class_names == ["狗", "chát"]


def labelled(labels):
    return [{"image": jobs.noisy_photo(k), "label": label} for k, label in enumerate(labels)]


def counts(evaluation):
    return {one.name: one.labelled for one in evaluation.classes if one.labelled}


@pytest.mark.parametrize("names", [["2", "1"], ["10", "20"], ["true", "null"], ["dog", "cat", "bird"]])
def test_class_names_keep_their_spelling_and_order(names, model):
    data = regio.Data(model, labelled([0, 1, 1]), class_names=names, size=8)
    trainer = regio.Trainer(model, data)
    assert data.class_names == trainer.model().class_names == names
    assert counts(trainer.evaluate(data)) == {names[0]: 1, names[1]: 2}


def test_validation_labels_that_look_like_numbers_mean_the_training_classes(model, tmp_path):
    trainer = regio.Trainer(model, regio.Data(model, labelled(["1", "2", "x"]), size=8))
    assert counts(trainer.evaluate(labelled(["1", "1", "2"]))) == {"1": 2, "2": 1}

    detector = regio.Model.load(jobs.boxes(tmp_path).model)
    scenes = [{"image": jobs.noisy_photo(k), "boxes": [(k, 6, 5, 18, 15)]} for k in range(3)]
    assert counts(regio.Trainer(detector, scenes).evaluate(scenes[:2])) == {"0": 1, "1": 1}


def test_a_trainer_made_without_data_records_how_its_first_was_prepared(model):
    examples = labelled([0, 1, 0, 1])
    data = regio.Data(model, examples, size=8, mean=0.1, deviation=0.05)
    trainer = regio.Trainer(model, steps=2, learning_rate=0.01, precision="float32")
    trainer.fit(data)
    tuned = trainer.model()
    assert regio.evaluate(tuned, examples).loss == pytest.approx(trainer.evaluate(data).loss, rel=1e-5)
    plain = regio.Data(model, examples, size=8)
    with pytest.raises(regio.InvalidError, match="prepared otherwise"):
        trainer.fit(plain)
    with pytest.raises(regio.InvalidError, match="opened for another model"):
        regio.evaluate(tuned, plain)
    with pytest.raises(regio.InvalidError, match="opened for another model"):
        regio.Predictor(tuned).predict(plain)
    assert regio.evaluate(tuned, regio.Data(tuned, examples, mean=0.3)).examples == 4  # a departure on purpose


@pytest.mark.parametrize("shape", [(16, 32), (32, 32)])
def test_a_detector_is_judged_on_the_boxes_that_it_predicts(shape, tmp_path):
    detector = regio.Model.load(jobs.boxes(tmp_path).model)
    photos = [{"image": np.random.default_rng(k).integers(0, 255, (*shape, 3), np.uint8)} for k in range(4)]
    for photo, found in zip(photos, regio.Predictor(detector).predict(photos), strict=True):
        photo["boxes"] = [(box.name, *box.box) for box in found.boxes]
    assert regio.evaluate(detector, photos).map50 == pytest.approx(1)


def test_bare_labels_that_could_mean_two_classes_are_refused(model):
    arrays, labels = np.random.default_rng(0).random((6, 3, 8, 8), "f"), np.array([0, 1, 2] * 2)
    first = regio.Trainer(model, regio.Data(model, arrays, labels, class_names=["a", "b", "c"]), steps=1)
    first.fit(validation=(arrays, labels))
    tuned = first.model()
    data = regio.Data(tuned, arrays, labels % 2, class_names=["b", "a"])
    trainer, pair = regio.Trainer(tuned, data, steps=1), (arrays, labels % 2)
    for call in (lambda: trainer.fit(validation=pair), lambda: trainer.fit(*pair), lambda: trainer.evaluate(*pair)):
        with pytest.raises(regio.InvalidError, match="could follow either"):
            call()
    assert trainer.evaluate(regio.Data(tuned, pair, like=data)).loss == trainer.evaluate(data).loss
    assert trainer.evaluate(arrays, labels).loss == regio.evaluate(tuned, (arrays, labels)).loss


def test_predict_takes_iterators_and_scalars_of_numpy(photos, model, tmp_path):
    paths = sorted(photos.data.glob("*/*.png"))
    assert scores(model, iter(paths)) == scores(model, iter(photos.unlabelled)) == scores(model, paths)
    reader = regio.Model.load(jobs.texts(tmp_path).model)
    dated = regio.Data(reader, [{"text": "fan", "day": datetime.date.min}], ignored="day", use="prediction")
    assert scores(reader, {"text": np.str_("fan")}) == scores(reader, dated) == scores(reader, {"text": "fan"})


def test_results_outlive_what_made_them(photos):
    def classes():
        trainer = regio.Trainer(regio.Model.load(photos.model), iter(photos.examples), steps=1, learning_rate=0.01)
        gc.collect()
        return trainer.fit(validation=photos.examples[:2]).after.classes

    found = classes()
    gc.collect()
    assert (found[0].name, found[0].labelled) == ("cat", 2)


def test_rows_from_a_function_train_as_arrays_do(model):
    arrays, labels = np.random.default_rng(0).random((6, 3, 8, 8), "f"), [0, 1, 2] * 2
    buffer = np.empty_like(arrays[0])

    def row_in_one_buffer(row):
        buffer[:] = arrays[row]
        return {"image": buffer}, labels[row]

    def weights(*data):
        trainer = regio.Trainer(model, steps=3, learning_rate=0.1)
        trainer.fit(*data)
        return trainer.flat_weights().tolist()

    assert weights(regio.Data(model, row_in_one_buffer, count=6)) == weights(arrays, labels)
    assert weights(MapStyle(row_in_one_buffer, 6)) == weights(arrays, labels)


@pytest.mark.parametrize("is_random", [False, True])
def test_rows_with_random_transforms_are_read_in_each_epoch(is_random, model):
    random, reads, counts = np.random.default_rng(0), [], []

    def item_at(row):
        reads.append(row)
        return np.full((3, 8, 8), row + is_random * random.random(), "f"), row % 3

    trainer = regio.Trainer(model, train_head=True, epochs=3, learning_rate=0.1)
    trainer.fit(MapStyle(item_at, 6), on_step=lambda _: counts.append(len(reads)))
    assert counts[2] - counts[1] == 6 * is_random


def test_an_exception_of_the_source_comes_back_unchanged(photos, model):
    problem = LookupError("mine")

    def examples():
        yield photos.examples[0]
        raise problem

    def item_at(row):
        if row == 19:
            raise problem
        return np.zeros((3, 8, 8), "f"), 0

    for source in (examples(), MapStyle(item_at, 20)):
        with pytest.raises(LookupError) as raised:
            regio.Trainer(model, steps=1).fit(source)
        assert raised.value is problem


@pytest.fixture
def ctrl_c():
    """A shell starts its background jobs with the signal ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_ctrl_c_ends_the_opening_of_a_folder(model, tmp_path, ctrl_c):
    Image.new("RGB", (2000, 2000)).save(photo := tmp_path / "large.png")
    for k in range(2000):
        jobs.placed(tmp_path / f"photos/{k % 2}/{k}.png").hardlink_to(photo)
    Image.new("RGB", (8, 8)).save(last := tmp_path / "photos/1/z.png")
    last.write_bytes(last.read_bytes()[:45])  # an opening that went on to the end would fail here
    timer = threading.Timer(0.1, signal.raise_signal, [signal.SIGINT])  # it runs only if the GIL is free
    with pytest.raises(KeyboardInterrupt) as raised:
        timer.start()
        regio.Data(model, tmp_path / "photos", size=8)
    assert raised.value.__context__ is None


def test_threads_may_share_data(photos, model):
    both = [regio.Data(model, photos.data, size=16) for _ in range(2)]

    def loss(k):
        trainer = regio.Trainer(model, both[k % 2], steps=3, learning_rate=0.01, threads=1)
        return trainer.fit(validation=both[1 - k % 2]).after.loss

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(loss, range(8))) == {loss(0)}


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("stream", "progress", "shows"),
    [(Terminal, None, True), (io.StringIO, None, False), (Terminal, False, False), (io.StringIO, True, True)],
)
def test_the_bar_and_the_notes(stream, progress, shows, photos, model, monkeypatch, caplog):
    monkeypatch.setattr(sys, "stderr", stream())
    caplog.set_level(logging.INFO, "regio")
    trainer = regio.Trainer(model, photos.data, steps=3, learning_rate=0.01, progress=progress)
    trainer.fit()
    shown = sys.stderr.getvalue()
    assert trainer.data.notes and set(trainer.data.notes) < set(trainer.notes) == set(caplog.messages)
    assert all(part in shown for part in ["3/3", *trainer.notes]) if shows else shown == ""


def test_budgets_and_limits_hold_while_loading_and_opening(photos, model):
    with pytest.raises(regio.LimitError, match="nodes"):
        regio.Model.load(photos.model, limits={"nodes": 2})
    with pytest.raises(regio.InvalidError, match='no limit "node"'):
        regio.Model.load(photos.model, limits={"node": 2})
    with pytest.raises(regio.LimitError, match="budget"):
        regio.Predictor(model, memory_budget_bytes=1000).predict(photos.data)
    with pytest.raises(regio.FileError, match="absent"):
        regio.Trainer(model, photos.data, scratch_directory=photos.model / "absent")


def test_a_model_that_would_pass_the_budget_is_not_loaded(tmp_path):
    """In a process of its own, since a budget counts all that the process has needed."""
    graph = "(float[N, 2048] x) => (float[N, 4096] y) { y = MatMul(x, w) }"
    large = jobs.save_model(tmp_path / "large.onnx", graph, {}, {"w": np.ones((2048, 4096), "f")})
    script = f"""
import mmap, regio
data = open({str(large)!r}, "rb").read()
resident_bytes = int(open("/proc/self/statm").read().split()[1]) * mmap.PAGESIZE
regio.Model.from_bytes(data, memory_budget_bytes=resident_bytes + len(data) // 2)
"""
    assert (
        "LimitError: the memory budget"
        in subprocess.run([sys.executable, "-c", script], text=True, capture_output=True).stderr
    )
