#pragma once

#include <array>
#include <cmath>

#include "tests/api/models.hpp"

namespace regio::test {

constexpr int64_t kSceneSide = 32;
constexpr int64_t kSceneAnchors = 8 * 8 + 2 * 2;

/// Two classes, four bins, and grids with strides of 4 and 16, joined and decoded as Ultralytics exports them.
class TinyDetector {
 public:
  /// With a `scale` of 0, each anchor gives the biases of the last layers.
  explicit TinyDetector(float scale = 1) : scale_(scale) {}

  std::vector<float> bin_logits{0, 0, 0, 0};
  std::array<float, 2> class_logits{-3, -3};  ///< On each grid.

  OnnxBuilder built() {
    model_.input("images", {-1, 3, kSceneSide, kSceneSide}).output("output0", {-1, 6, kSceneAnchors});
    const std::string fine = hidden(hidden("images", "stem", 3, 2), "fine", 8, 2);
    add_grid(fine, "g0", class_logits[0]);
    add_grid(hidden(hidden(fine, "middle", 8, 2), "coarse", 8, 2), "g1", class_logits[1]);
    std::vector<float> anchors(2 * kSceneAnchors);
    std::vector<float> strides(kSceneAnchors);
    for (int64_t at = 0; at < kSceneAnchors; ++at) {
      const int64_t side = at < 64 ? 8 : 2;
      const int64_t row = at % 64 / side;
      anchors[at] = static_cast<float>(at % side) + 0.5F;
      anchors[kSceneAnchors + at] = static_cast<float>(row) + 0.5F;
      strides[at] = at < 64 ? 4 : 16;
    }
    return model_.weight("anchors", Tensor::of({1, 2, kSceneAnchors}, anchors))
        .weight("strides", Tensor::of({1, kSceneAnchors}, strides))
        .weight("bins", Tensor::of<float>({1, 4, 1, 1}, {0, 1, 2, 3}))
        .weight("two", Tensor::of<float>({}, {2}))
        .weight("flat", Tensor::of<int64_t>({3}, {0, 18, -1}))
        .weight("parts", Tensor::of<int64_t>({2}, {16, 2}))
        .weight("by_bin", Tensor::of<int64_t>({4}, {0, 4, 4, -1}))
        .weight("by_side", Tensor::of<int64_t>({3}, {0, 4, -1}))
        .node("Concat", "g0 g1", "all", {{"axis", {2}}})
        .node("Split", "all parts", "sides logits", {{"axis", {1}}})
        .node("Reshape", "sides by_bin", "binned")
        .node("Transpose", "binned", "turned", {{"perm", {0, 2, 1, 3}}})
        .node("Softmax", "turned", "shares", {{"axis", {1}}})
        .node("Conv", "shares bins", "expected")
        .node("Reshape", "expected by_side", "distances")
        .node("Split", "distances", "before after", {{"axis", {1}}})
        .node("Sub", "anchors before", "low")
        .node("Add", "anchors after", "high")
        .node("Add", "low high", "both")
        .node("Div", "both two", "centre")
        .node("Sub", "high low", "size")
        .node("Concat", "centre size", "cells", {{"axis", {1}}})
        .node("Mul", "cells strides", "boxes")
        .node("Sigmoid", "logits", "scores")
        .node("Concat", "boxes scores", "output0", {{"axis", {1}}})
        .metadata("names", "{0: 'cat', 1: 'dog'}");
  }

 private:
  void convolve(const std::string& x, const std::string& y, const Shape& shape, int64_t stride, const Tensor& bias) {
    const float range = scale_ * std::sqrt(8 / static_cast<float>(shape[1] * shape[2] * shape[3]));
    const int64_t pad = shape[2] / 2;
    model_.weight(y + ".w", noise(shape, ++seed_, range)).weight(y + ".b", bias);
    model_.node("Conv", x + " " + y + ".w " + y + ".b", y,
                {{"strides", {stride, stride}}, {"pads", {pad, pad, pad, pad}}});
  }

  std::string hidden(const std::string& x, const std::string& y, int64_t channels, int64_t stride) {
    convolve(x, y + ".sum", {8, channels, 3, 3}, stride, Tensor(DType::Float32, {8}));
    model_.node("Sigmoid", y + ".sum", y + ".gate").node("Mul", y + ".sum " + y + ".gate", y);
    return y;
  }

  void add_grid(const std::string& x, const std::string& y, float logit) {
    std::vector<float> sides;
    for (int side = 0; side < 4; ++side) sides.insert(sides.end(), bin_logits.begin(), bin_logits.end());
    convolve(hidden(x, y + ".where", 8, 1), y + ".box", {16, 8, 1, 1}, 1, Tensor::of({16}, sides));
    convolve(hidden(x, y + ".what", 8, 1), y + ".class", {2, 8, 1, 1}, 1, Tensor::of<float>({2}, {logit, logit}));
    model_.node("Concat", y + ".box " + y + ".class", y + ".joined", {{"axis", {1}}});
    model_.node("Reshape", y + ".joined flat", y);
  }

  OnnxBuilder model_;
  float scale_;
  uint32_t seed_ = 0;
};

}  // namespace regio::test
