import array
import ast
import re
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest

import regio
from regio import _types, backend, custom

ROOT = Path(__file__).parents[2]
DEMO = ROOT / "tools/cli/demo"
HEADER = '<ir_version: 8, opset_import: ["" : 17, "test" : 1]>'
LINEAR = "g (float[N, 2] x) => (float[N, 2] y) <float[2, 2] w = {1, 2, 3, 4}> { y = MatMul(x, w) }"
W = np.array([[1, 2], [3, 4]], "f")
X = np.arange(8, dtype="f").reshape(4, 2) / 8
LABELS = [0, 1, 0, 1]


def model_of(graph):
    return regio.Model.from_bytes(onnx.parser.parse_model(HEADER + graph).SerializeToString())


def example(name, *arguments):
    command = [sys.executable, ROOT / "tools/examples" / name, *arguments]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return map(float, re.search(r"([\d.]+) before, ([\d.]+) after", output).groups())


def test_the_examples_learn(tmp_path):
    files = [DEMO / name for name in ("fashion.onnx", "rotated-train.npz", "rotated-test.npz")]
    before, after = example("finetune.py", *files, tmp_path / "tuned.onnx")
    assert after > before + 0.3
    before, after = example("correlation.py")
    assert after < before / 4


@pytest.mark.parametrize("x", [X, X[::-1], np.asfortranarray(X), X.astype(">f4"), X.astype("d"), X.tolist(), X[:0]])
def test_any_array_serves(x):
    y = regio.Runner(model_of(LINEAR)).run(x)["y"]
    np.testing.assert_array_equal(y, np.asarray(x, "f") @ W, strict=True)


def test_a_predictor_ranks_named_classes():
    model = regio.Model.load(DEMO / "fashion.onnx")
    images = np.load(DEMO / "rotated-test.npz")["image"][:5]
    powers = np.exp(regio.Runner(model).run(images)["logits"].astype("d"))
    predictions = regio.Predictor(model, threads=1).predict(images, top=2)
    for found, wanted in zip(predictions, powers / powers.sum(1, keepdims=True), strict=True):
        best = np.argsort(-wanted)[:2]
        assert [(one.index, one.name) for one in found.classes] == [(k, model.class_names[k]) for k in best]
        np.testing.assert_allclose([one.probability for one in found.classes], wanted[best], rtol=1e-5)
        assert found.values is None
    with pytest.raises(regio.CancelledError):
        regio.Predictor(model).predict(images, cancelled=lambda: True)


@pytest.mark.parametrize("shape", [[1], [2, 3]])
def test_a_predictor_gives_values(shape):
    port = f"float[N, {str(shape)[1:]}"
    x = np.random.default_rng(0).random((3, *shape), "f")
    predictions = regio.Predictor(model_of(f"g ({port} x) => ({port} y) {{ y = Neg(x) }}")).predict(x)
    np.testing.assert_array_equal([found.values for found in predictions], -x, strict=True)
    assert predictions[0].classes == []


def test_flat_weights_and_deltas():
    trainer = regio.Trainer(model_of(LINEAR))
    np.testing.assert_array_equal(trainer.flat_weights(), W.ravel(), strict=True)
    trainer.set_flat_weights([4, 2, 3, 8])
    np.testing.assert_allclose(trainer.flat_delta(W.ravel(), clip_norm=1), [0.6, 0, 0, 0.8], rtol=1e-6)
    for bad, reason in ((W, "one axis"), ([1, 2, 3], "but 4 values train"), ([1, 2, 3, 1e300], "not finite")):
        with pytest.raises(regio.InvalidError, match=reason):
            trainer.set_flat_weights(bad)
    assert trainer.flat_size == 4
    assert trainer.weight("w").tolist() == [[4, 2], [3, 8]]


def test_a_class_is_added_by_name_and_the_others_are_kept():
    model = regio.Model.load(DEMO / "fashion.onnx")
    images = np.load(DEMO / "rotated-train.npz")["image"][:40]
    data = regio.ArrayData(model, images, [0] * 40, class_names=["Sideways"])
    trainer = regio.Trainer(model, data)
    trainer.fit(data)
    tuned = trainer.model()
    assert tuned.class_names == [*model.class_names, "Sideways"]
    np.testing.assert_array_equal(tuned.weight("head.weight")[:10], model.weight("head.weight"))
    found = trainer.evaluate(data).classes[-1]
    assert (found.name, found.labelled) == ("Sideways", len(data))
    assert found.correct > 30


class OnlyDLPack:
    def __init__(self, values):
        self.__dlpack__, self.__dlpack_device__ = values.__dlpack__, values.__dlpack_device__


def test_dlpack_and_buffers_serve():
    file = onnx.parser.parse_model(HEADER + LINEAR).SerializeToString()
    for buffer in (bytearray(file), memoryview(file), np.frombuffer(file, "B")):
        assert regio.Model.from_bytes(buffer).weight_names == ["w"]
    runner = regio.Runner(model_of(LINEAR))
    for x in (OnlyDLPack(X), OnlyDLPack(np.asfortranarray(X)), memoryview(X)):
        np.testing.assert_array_equal(runner.run(x)["y"], X @ W)
    runner = regio.Runner(model_of("g (uint8[N] x) => (uint8[N] y) { y = Add(x, x) }"))
    for x in (b"\1\2", bytearray([1, 2]), array.array("B", [1, 2])):
        assert runner.run(x)["y"].tolist() == [2, 4]


def run_script(body):
    """In a process of its own, with a `runner` whose threads have worked on `x`."""
    start = f"""
import os, threading, time, warnings, numpy as np, regio
model = regio.Model.load({str(DEMO / "fashion.onnx")!r})
runner, x = regio.Runner(model, threads=2), np.ones((16, 1, 28, 28), "f")
y, = runner.run(x).values()
inside = threading.Event()
"""
    subprocess.run([sys.executable, "-c", start + body], check=True, timeout=60)


@pytest.mark.parametrize(
    "call",
    [
        "inside.set() or runner.run(x)",
        "runner.run(x, cancelled=lambda: inside.set() or time.sleep(0.001))",
        "regio.Trainer(model).fit(x, [0] * 16, on_step=lambda _: inside.set())",
    ],
)
def test_a_daemon_thread_may_be_in_a_call_at_exit(call):
    run_script(f"""
class SlowExit:
    def __del__(self, sleep=time.sleep):
        sleep(0.1)
def work():
    while True:
        {call}
os.lingering = SlowExit()
threading.Thread(target=work, daemon=True).start()
inside.wait()
""")


def test_the_child_of_a_fork_does_not_hang():
    run_script("""
busy, idle = regio.Runner(model, threads=2), regio.Runner(model, threads=2)
threading.Thread(target=lambda: busy.run(x, cancelled=lambda: inside.set() or time.sleep(99)), daemon=True).start()
inside.wait()
time.sleep(0.01)  # until the workers sleep
warnings.simplefilter("ignore")
if os.fork() == 0:
    del idle
    assert (next(iter(runner.run(x).values())) == y).all()
    try:
        busy.run(x)
    except regio.InvalidError:
        os._exit(0)
    os._exit(1)
assert os.wait()[1] == 0
""")


def test_arrays_are_not_copied():
    x, runner = X.copy(), regio.Runner(model_of(LINEAR))
    y = runner.run(x, cancelled=lambda: x.fill(1))["y"]  # the callback runs after x was handed over
    np.testing.assert_array_equal(y, np.ones_like(x) @ W)
    assert not y.flags.owndata


def test_threads_may_share_a_runner():
    runner = regio.Runner(model_of(LINEAR))
    with ThreadPoolExecutor(3) as pool:
        for k, y in enumerate(pool.map(lambda k: runner.run(np.tile(X, (k + 1, 1)))["y"], range(30))):
            np.testing.assert_array_equal(y, np.tile(X, (k + 1, 1)) @ W)


def test_the_callers_gradient_updates_the_weights():
    trainer = regio.Trainer(model_of(LINEAR), optimizer="sgd", schedule="constant", learning_rate=0.5)
    trainer.step_with_gradients(X, np.ones((4, 2)))
    np.testing.assert_allclose(trainer.weight("w"), W - 0.5 * X.T @ np.ones((4, 2)))
    np.testing.assert_array_equal(trainer.model().weight("w"), trainer.weight("w"))


def test_errors_name_their_cause():
    model = model_of(LINEAR)
    with pytest.raises(OSError, match="missing.onnx"):
        regio.Model.load("missing.onnx")
    with pytest.raises(regio.InvalidError, match=r"\[2, 4\]"):
        regio.Runner(model).run(X.T)
    with pytest.raises(TypeError, match="array of numbers"):
        regio.Runner(model).run(["a"])
    with pytest.raises(TypeError, match="no option 'lr'"):
        regio.Trainer(model, lr=1)
    for kind in (regio.Runner, regio.Predictor, regio.Trainer):
        with pytest.raises(regio.InvalidError, match="float32 mixed"):
            kind(model, precision="half")
    trainer = regio.Trainer(model, steps=1)
    with pytest.raises(regio.InvalidError, match="callback"):
        trainer.fit(X, LABELS, on_step=lambda _: trainer.run(X))


def test_a_fit_says_what_it_has_kept():
    result = regio.Trainer(model_of(LINEAR)).fit(X, LABELS)
    assert result.steps == 0
    assert result.summary.startswith("Kept the solved head")
    assert "TrainOptions" not in result.summary


def test_a_cancelled_fit_goes_on_to_the_same_weights():
    unbroken, broken = (regio.Trainer(model_of(LINEAR), steps=6) for _ in range(2))
    unbroken.fit(X, LABELS)
    stop = threading.Event()
    with pytest.raises(regio.CancelledError):
        broken.fit(X, LABELS, on_step=lambda report: report.step == 2 and stop.set(), cancelled=stop.is_set)
    with pytest.raises(KeyboardInterrupt):
        broken.fit(X, LABELS, cancelled=lambda: signal.default_int_handler(signal.SIGINT, None))
    assert broken.fit(X, LABELS).steps == 6
    np.testing.assert_array_equal(broken.weight("w"), unbroken.weight("w"))


def test_a_rule_computes_what_it_says():
    def rule(node):
        x = node.input(0)
        i, j = custom.loops(x.shape)
        window = custom.loop(2)
        return [
            custom.max([i, j], [window], x.padded(i + window, j)),
            node.number("scale") * custom.raster([j, i], x[3 - i, j].where(i, 1, 4)) ** 2,
            custom.raster([window, j], x[0, j].indexed(0, node.constant([3, 1])[window])),
        ]

    pooled, flipped, taken = custom.run(rule, [X], {"scale": 2.0})
    np.testing.assert_array_equal(pooled, X[[1, 2, 3, 3]])
    np.testing.assert_allclose(flipped, 2 * X[::-1].T ** 2 * [0, 1, 1, 1])
    np.testing.assert_array_equal(taken, X[[3, 1]])
    assert custom.check_gradients(rule, [X], {"scale": 2.0}) < 1e-5


def test_a_faulty_rule_is_refused_with_its_node():
    def runner(rule):
        model = model_of("g (float[4, 2] x) => (float[4] y) { y = test.Op(x) }")
        return regio.Runner(custom.with_operator(model, "test", "Op", rule))

    i = custom.loop(4)
    with pytest.raises(regio.InvalidError, match=r"\(Op\): position 2 is out of bounds"):
        runner(lambda node: custom.raster([i], node.input(0)[i, 2])).run(X)
    with pytest.raises(regio.InvalidError, match="must return a Value"):
        runner(lambda node: None).run(X)
    with pytest.raises(ZeroDivisionError):
        runner(lambda node: 1 / 0).run(X)


def test_a_file_of_functions_defines_an_operator(tmp_path):
    def with_functions(functions):
        onnx.save(onnx.parser.parse_model(HEADER + "empty () => () {}" + functions), tmp_path / "ops.onnx")
        model = model_of("g (float[N, 2] x) => (float[N, 2] y) { y = test.Square(x) }")
        return model.with_functions(tmp_path / "ops.onnx")

    with pytest.raises(regio.InvalidError, match="defines no ONNX function"):
        with_functions("")
    runner = regio.Runner(with_functions('<domain: "test"> Square (v) => (out) { out = Mul(v, v) }'))
    np.testing.assert_array_equal(runner.run(X)["y"], X * X)
    np.testing.assert_array_equal(runner.gradients(X, np.ones_like(X))["x"], 2 * X)


def test_the_onnx_backend():
    np.testing.assert_array_equal(backend.run_model(onnx.parser.parse_model(HEADER + LINEAR), [X])["y"], X @ W)
    np.testing.assert_array_equal(backend.run_node(onnx.helper.make_node("Neg", ["x"], ["y"]), [X])[0], -X)
    assert not backend.supports_device("CUDA")


def test_the_version_is_that_of_the_wheel():
    assert f'version = "{regio.__version__}"' in (ROOT / "pyproject.toml").read_text()


@pytest.mark.parametrize(("stub", "module"), [("_native.pyi", regio._native), ("custom.pyi", custom)])
def test_the_stubs_list_what_exists(stub, module):
    def compare(statements, owner):
        named = [s for s in statements if not hasattr(s, "names")]
        stated = {getattr(s, "name", None) or (getattr(s, "target", None) or s.targets[0]).id: s for s in named}
        public = {name for name in stated if not name.startswith("_")}
        assert public == {name for name in vars(owner) if not name.startswith("_")} - {"custom"}
        for name in public:
            if isinstance(stated[name], ast.ClassDef):
                compare(stated[name].body, getattr(owner, name))

    compare(ast.parse((Path(regio.__file__).parent / stub).read_text()).body, module)


def test_the_types_list_every_option():
    with pytest.raises(regio.InvalidError, match="no option") as refusal:
        regio.Data(model_of(LINEAR), "any.csv", unknown=1)
    assert set(re.findall(r'"(\w+)"', str(refusal.value))) == {"unknown", *_types.DataOptions.__optional_keys__}
    for name in _types.TrainOptions.__optional_keys__ - {"loss_rule"}:
        with pytest.raises(TypeError, match=f"{name} cannot be"):
            regio.Trainer(model_of(LINEAR), **{name: object()})


def test_a_loss_may_be_a_rule_or_terms_over_named_arrays():
    def squared_error(node):
        error = node.input(0) - node.input(1)
        i = custom.loops(error.shape)
        return custom.sum([], i, error[tuple(i)], error[tuple(i)]) / 8

    want = np.mean((X @ W - X) ** 2)
    assert regio.Trainer(model_of(LINEAR), loss_rule=squared_error).step(X, X).loss == pytest.approx(want)
    terms = ["output=y,labels=wanted,weight=2"]
    report = regio.Trainer(model_of(LINEAR), loss_terms=terms).step({"x": X, "wanted": X})
    assert report.loss == pytest.approx(2 * want)
