"""A detector of cats and dogs in 32 by 32 pixels, which decodes its boxes as Ultralytics' exports do."""

import numpy as np
import onnx.parser
from onnx import helper, numpy_helper

GRAPH = """<ir_version: 10, opset_import: ["": 17]>
detector (float[n, 3, 32, 32] images) => (float[n, 6, 16] output0)
<int64[3] flat = {0, 18, -1}, int64[2] parts = {16, 2}, int64[4] by_bin = {0, 4, 4, -1}, int64[3] by_side = {0, 4, -1},
 float[1, 4, 1, 1] bins = {0, 1, 2, 3}, float two = {2}> {
  sums = Conv <strides = [8, 8]> (images, stem)
  features = Tanh(sums)
  where = Conv(features, where_weight, where_bias)
  what = Conv(features, what_weight, what_bias)
  joined = Concat <axis = 1> (where, what)
  grid = Reshape(joined, flat)
  all = Concat <axis = 2> (grid)
  sides, logits = Split <axis = 1> (all, parts)
  binned = Reshape(sides, by_bin)
  turned = Transpose <perm = [0, 2, 1, 3]> (binned)
  shares = Softmax <axis = 1> (turned)
  expected = Conv(shares, bins)
  distances = Reshape(expected, by_side)
  before, after = Split <axis = 1> (distances)
  low = Sub(anchors, before)
  high = Add(anchors, after)
  both = Add(low, high)
  centre = Div(both, two)
  size = Sub(high, low)
  cells = Concat <axis = 1> (centre, size)
  boxes = Mul(cells, strides)
  scores = Sigmoid(logits)
  output0 = Concat <axis = 1> (boxes, scores)
}"""


def tiny_detector(class_logit):
    normal = np.random.default_rng(0).standard_normal
    weights = {
        "stem": normal((8, 3, 8, 8)) / 8,
        "where_weight": normal((16, 8, 1, 1)),
        "where_bias": np.zeros(16),
        "what_weight": normal((2, 8, 1, 1)),
        "what_bias": np.full(2, class_logit),
        "anchors": np.array([[np.arange(16) % 4, np.arange(16) // 4]]) + 0.5,
        "strides": np.full((1, 16), 8),
    }
    model = onnx.parser.parse_model(GRAPH)
    model.graph.initializer.extend(numpy_helper.from_array(x.astype(np.float32), name) for name, x in weights.items())
    helper.set_model_props(model, {"names": "{0: 'cat', 1: 'dog'}"})
    return model
