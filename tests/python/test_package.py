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
from regio import backend, custom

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
    trainer = regio.Trainer(model)
    with pytest.raises(regio.InvalidError, match="callback"):
        trainer.fit(X, LABELS, on_step=lambda _: trainer.run(X))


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


def test_the_onnx_backend():
    np.testing.assert_array_equal(backend.run_model(onnx.parser.parse_model(HEADER + LINEAR), [X])["y"], X @ W)
    np.testing.assert_array_equal(backend.run_node(onnx.helper.make_node("Neg", ["x"], ["y"]), [X])[0], -X)
    assert not backend.supports_device("CUDA")


def test_the_version_is_that_of_the_wheel():
    assert f'version = "{regio.__version__}"' in (ROOT / "pyproject.toml").read_text()


@pytest.mark.parametrize(("stub", "module"), [("_native.pyi", regio._native), ("custom.pyi", custom)])
def test_the_stubs_list_what_exists(stub, module):
    def compare(statements, owner):
        stated = {getattr(s, "name", None) or s.target.id: s for s in statements if not hasattr(s, "names")}
        public = {name for name in stated if not name.startswith("_")}
        assert public == {name for name in vars(owner) if not name.startswith("_")} - {"custom"}
        for name in public:
            if isinstance(stated[name], ast.ClassDef):
                compare(stated[name].body, getattr(owner, name))

    compare(ast.parse((Path(regio.__file__).parent / stub).read_text()).body, module)
