"""WebAssembly computes what the native library does."""

import base64
import json

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx_cases import SUITES, arrays_in, cases_of, check
from PIL import Image
from tiny_detector import tiny_detector


def encoded(data):
    return base64.b64encode(data).decode()


def run_job(model, arrays):
    stored = {tensor.name for tensor in model.graph.initializer}
    names = [port.name for port in model.graph.input if port.name not in stored]
    tensors = [{"type": x.dtype.name, "shape": x.shape, "data": encoded(x.tobytes())} for x in arrays]
    return {"model": encoded(model.SerializeToString()), "inputs": dict(zip(names, tensors, strict=True))}


def outputs_of(result):
    assert isinstance(result, list), result
    return [np.frombuffer(base64.b64decode(y["data"]), y["type"]).reshape(y["shape"]) for y in result]


def model_of(nodes, shape, weights):
    x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, shape)
    y = helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, None)
    stored = [numpy_helper.from_array(np.asarray(array), name) for name, array in weights.items()]
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(helper.make_graph(nodes, "test", [x], [y], stored), opset_imports=opsets)


def photos_job(model, files):
    images = [Image.open(file).convert("RGBA") for file in files]
    pixels = [{"width": x.width, "height": x.height, "data": encoded(x.tobytes())} for x in images]
    return {"model": encoded(model.read_bytes()), "images": pixels}


def fit_job(model, photos, options):
    files, names = sorted(photos.glob("*/*")), sorted(folder.name for folder in photos.iterdir())
    labels = [names.index(file.parent.name) for file in files]
    return {**photos_job(model, files), "labels": labels, "classNames": names, "options": options}


@pytest.mark.parametrize(
    ("options", "flags"),
    [
        ({"optimizer": "sgd", "learningRate": 0.003, "momentum": 0.9}, "--optimizer sgd --lr 0.003 --momentum 0.9"),
        ({"loraRank": 4, "images": {"flip": True, "crop": True}}, "--lora 4 --flip --crop"),
        ({"trainHead": True, "seed": 7, "validationSplit": 0.2}, "--train-head --seed 7 --val-split 0.2"),
    ],
    ids=["everything", "lora", "head"],
)
def test_losses_equal_the_native_ones(host, native, fashion, photos, tmp_path, options, flags):
    recipe = [fashion, "--data", photos, "--steps", 12, "--precision", "float32", "--json", *flags.split()]
    tuned = json.loads(native("finetune", *recipe, "--out", tmp_path / "tuned.onnx", "--log", tmp_path / "log"))
    records = map(json.loads, (tmp_path / "log").read_text().splitlines())
    expected = [record["loss"] for record in records if "loss" in record]
    found = host("fit", fit_job(fashion, photos, {"steps": 12, "precision": "float32", **options}))
    assert len(expected) == found["result"]["steps"] == 12
    np.testing.assert_allclose(found["losses"], expected, rtol=1e-5)

    for moment in ["before", "after"]:
        assert (moment in found["result"]) == ("validationSplit" in options)
        for figure in ["examples", "loss", "accuracy"] if "validationSplit" in options else []:
            assert found["result"][moment][figure] == pytest.approx(tuned[moment][figure], rel=1e-4)
    inspected = json.loads(native("inspect", *recipe))
    assert found["inspection"]["inputs"] == inspected["inputs"]
    assert found["inspection"]["weights"] == [
        {key: weight[key] for key in ["name", "type", "shape", "trains", "reason"]} for weight in inspected["weights"]
    ]


@pytest.mark.parametrize("precision", ["float32", "mixed"])
def test_the_number_of_threads_changes_no_bit(host, fashion, photos, precision):
    job = fit_job(fashion, photos, {"steps": 6, "batchSize": 60, "precision": precision})
    runs = [host("fit", job, threads=count) for count in [1, 2, 5]]
    assert [run["threads"] for run in runs] == ([1, 2, 5] if host.is_threaded else [1, 1, 1])
    for run in runs:
        assert run["relaxedSimd"] == host.is_threaded
        assert (run["losses"], run["weights"]) == (runs[0]["losses"], runs[0]["weights"])


def test_memory_grows_under_more_runners_than_threads(host):
    product = helper.make_node("MatMul", ["x", "w"], ["y"])
    model = model_of([product], ["N", 64], {"w": np.ones((64, 64), np.float32)})
    lasts = host("grow", {"model": encoded(model.SerializeToString())}, threads=3)
    assert lasts == [64 * 2**power for power in range(10, 19)]


def test_photos_get_the_classes_of_the_command(host, native, fashion, photos):
    files = sorted(photos.glob("*/1[0-2].png"))
    found = host("predictPhotos", photos_job(fashion, files))
    lines = native("predict", fashion, *files, "--top", 10, "--json").splitlines()
    for prediction, line in zip(found["predictions"], lines, strict=True):
        assert prediction == {"classes": [pytest.approx(one, abs=1e-5) for one in json.loads(line)["classes"]]}


@pytest.mark.parametrize("logit", [-2, -30], ids=["some", "none"])
def test_photos_get_the_boxes_of_the_command(host, native, tmp_path, logit):
    onnx.save(tiny_detector(logit), tmp_path / "detector.onnx")
    files = [tmp_path / "wide.png", tmp_path / "tall.png"]
    for seed, (file, size) in enumerate(zip(files, [(150, 90), (21, 40)], strict=True)):
        Image.fromarray(np.random.default_rng(seed).integers(0, 256, (5, 5, 3), np.uint8)).resize(size).save(file)
    found = host("predictPhotos", photos_job(tmp_path / "detector.onnx", files))
    assert "gives boxes, not classes" in found["guesses"]
    lines = native("predict", tmp_path / "detector.onnx", *files, "--json").splitlines()
    for prediction, line in zip(found["predictions"], lines, strict=True):
        boxes = json.loads(line)["boxes"]
        assert bool(boxes) == (logit == -2)
        for box, expected in zip(prediction["boxes"], boxes, strict=True):
            assert box.pop("edges") == pytest.approx(expected.pop("box"), abs=1e-3)
            assert box == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("wasm", ["regio.wasm", "regio-threads.wasm"])
@pytest.mark.parametrize(("suite", "least_cases"), SUITES)
def test_onnx_cases_pass(node, suite, least_cases, wasm):
    faults, cases = {}, cases_of(suite)
    results = node("run", [run_job(model, arrays_in(folder, "input")) for folder, model in cases], wasm)
    for (folder, _), result in zip(cases, results, strict=True):
        try:
            check(folder, outputs_of(result))
        except AssertionError as error:
            faults[folder.name] = str(error)
    assert not faults
    assert len(cases) >= least_cases


def coded_models():
    """Large enough for the integer and decoding kernels, which ONNX's small cases do not reach."""
    random, make = np.random.default_rng(0), helper.make_node
    scales = {"s": np.float32(1 / 32), "z": np.uint8(120), "ws": np.float32(1 / 512)}
    for group in [1, 40]:
        nodes = [
            make("QuantizeLinear", ["x", "s", "z"], ["q"]),
            make("DequantizeLinear", ["q", "s", "z"], ["d"]),
            make("DequantizeLinear", ["w", "ws"], ["f"]),
            make("Conv", ["d", "f"], ["c"], group=group, pads=[1] * 4),
            make("QuantizeLinear", ["c", "s", "z"], ["r"]),
            make("DequantizeLinear", ["r", "s", "z"], ["y"]),
        ]
        filters = random.integers(-127, 128, (40, 40 // group, 3, 3), np.int8)
        yield model_of(nodes, [1, 40, 9, 9], {"w": filters, **scales})
    for rows in [1, 19]:
        codes = {"w": random.integers(0, 256, (200, 4, 16), np.uint8), "s": random.random(800, np.float32) / 50}
        for level in [0, 4]:
            sizes = {"K": 128, "N": 200, "bits": 4, "block_size": 32, "accuracy_level": level}
            product = make("MatMulNBits", ["x", "w", "s"], ["y"], domain="com.microsoft", **sizes)
            yield model_of([product], [rows, 128], codes)
    halves = [make("Cast", ["w"], ["f"], to=onnx.TensorProto.FLOAT), make("MatMul", ["x", "f"], ["y"])]
    yield model_of(halves, [5, 128], {"w": (random.normal(size=(128, 200)) / 10).astype(np.float16)})


def test_coded_weights_give_the_native_results(host, native, tmp_path):
    jobs, expected = [], []
    for model in coded_models():
        shape = [axis.dim_value for axis in model.graph.input[0].type.tensor_type.shape.dim]
        x = np.random.default_rng(1).standard_normal(shape, np.float32)
        onnx.save(model, tmp_path / "model.onnx")
        np.savez(tmp_path / "x.npz", x=x)
        native("run", tmp_path / "model.onnx", "--inputs", tmp_path / "x.npz", "--out", tmp_path / "y.npz")
        jobs.append(run_job(model, [x]))
        expected.append(np.load(tmp_path / "y.npz")["y"])
    for result, y in zip(host("run", jobs), expected, strict=True):
        np.testing.assert_allclose(outputs_of(result)[0], y, atol=1e-5)


def test_dropout_is_off_in_predictions(host):
    make = helper.make_node
    nodes = [make("Flatten", ["x"], ["flat"]), make("Dropout", ["flat", "ratio", "training"], ["kept"])]
    nodes.append(make("MatMul", ["kept", "head"], ["y"]))
    weights = {"ratio": np.float32(0.5), "training": True, "head": np.eye(64, dtype=np.float32)}
    model = model_of(nodes, ["N", 1, 8, 8], weights)
    job = run_job(model, [np.ones((2, 1, 8, 8), np.float32)])
    assert set(outputs_of(host("run", [job])[0])[0].flat) == {0, 2}
    found = host("predict", job)
    even = [{"index": k, "name": str(k), "probability": 1 / 64} for k in range(64)]
    assert found["guesses"] == even
    assert found["predictions"] == [{"classes": even}] * 2


@pytest.mark.parametrize("side", [1, 8])
def test_values_are_predicted_and_not_classified(node, side):
    model = model_of([helper.make_node("Neg", ["x"], ["y"])], ["N", 1, side, side], {})
    x = np.random.default_rng(0).random((3, 1, side, side), np.float32)
    found = node("predict", run_job(model, [x]))
    values = outputs_of([one["values"] for one in found["predictions"]])
    np.testing.assert_array_equal(values, -x.reshape(3, 1) if side == 1 else -x, strict=True)
    assert found["predictions"][0]["classes"] == []
    assert "gives values, not classes" in found["guesses"]


def test_sizes_past_the_address_space_are_refused(node):
    def spread(*operators, count):
        nodes = [helper.make_node("Expand", ["x", "count"], ["wide0"])]
        nodes += [helper.make_node(op, [f"wide{k}"], [f"wide{k + 1}"]) for k, op in enumerate(operators)]
        nodes[-1].output[0] = "y"
        return run_job(model_of(nodes, [1], {"count": np.int64([count])}), [np.float32([2])])

    # In 32 bits the first two would wrap around to 16 bytes, and to 4 elements.
    jobs = [spread(count=2**30 + 4), spread("ReduceSum", count=2**32 + 4), spread(count=2**29 - 4), spread(count=3)]
    *refusals, fine = node("run", jobs)
    assert "4294967312 bytes are more than a 32-bit program can hold" in refusals[0]
    assert "more than a 32-bit program can hold" in refusals[1]
    assert "out of memory" in refusals[2]
    assert outputs_of(fine)[0].tolist() == [2, 2, 2]
