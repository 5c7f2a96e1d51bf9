"""A custom operator, trained inside an ONNX model: which way has the second picture moved?"""

import numpy as np
import onnx

import regio
from regio import custom


def correlation(node: custom.Node) -> custom.Value:
    a, b = node.input(0), node.input(1)
    reach = node.integer("reach", 4)
    n, c, y, x = custom.loops(a.shape)
    dy, dx = custom.loops([2 * reach + 1] * 2)
    v, u = custom.loops([y.extent + 2 * reach, x.extent + 2 * reach])
    wide = custom.raster([n, c, v, u], b.padded(n, c, v - reach, u - reach))
    return custom.sum([n, custom.merge([dy, dx]), y, x], [c], a[n, c, y, x], wide[n, c, y + dy, x + dx]) / c.extent


NETWORK = """
<ir_version: 8, opset_import: ["" : 17, "example" : 1]>
motion (float[N, 1, 12, 12] first, float[N, 1, 12, 12] second) => (float[N, 9] direction) {
    a = Conv(first, filters)
    b = Conv(second, filters)
    matches = example.Correlation <reach = 1> (a, b)
    direction = ReduceMean <axes = [2, 3], keepdims = 0> (matches)
}
"""


def main() -> None:
    random = np.random.default_rng(0)
    error = custom.check_gradients(correlation, random.normal(size=(2, 1, 3, 5, 6)).astype("f"), {"reach": 1})
    print(f"the gradients hold to {error:.1e}")

    network = onnx.parser.parse_model(NETWORK)
    filters = random.normal(0, 0.1, (8, 1, 3, 3)).astype("f")
    network.graph.initializer.append(onnx.numpy_helper.from_array(filters, "filters"))
    model = regio.Model.from_bytes(network.SerializeToString())
    model = custom.with_operator(model, "example", "Correlation", correlation)

    labels = random.integers(9, size=256)
    first = random.normal(size=(256, 1, 12, 12)).astype("f")
    second = np.stack([np.roll(first[n], (k // 3 - 1, k % 3 - 1), (1, 2)) for n, k in enumerate(labels)])
    pictures = {"first": first, "second": second}
    trainer = regio.Trainer(model, learning_rate=0.02, epochs=4)
    before = trainer.evaluate(pictures, labels).loss
    trainer.fit(pictures, labels)
    print(f"loss: {before:.2f} before, {trainer.evaluate(pictures, labels).loss:.2f} after")


if __name__ == "__main__":
    main()
