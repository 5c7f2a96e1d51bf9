// The loss of a detector: binary cross-entropy on every anchor, and for those that are assigned to a box, the complete
// IoU (arXiv 1911.08287) and the distribution focal loss (arXiv 2006.04388).
#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/parts.hpp"
#include "core/text.hpp"
#include "geometry/builder/ops.hpp"
#include "tools/libregio/loss/boxes.hpp"
#include "tools/libregio/loss/terms.hpp"
#include "tools/libregio/session/feeds.hpp"

namespace regio {
namespace {

// Beside a weight of 1 for the classes.
constexpr double kOverlapWeight = 7.5;
constexpr double kDistanceWeight = 1.5;
constexpr double kTiny = 1e-6;

/// Boxes along the first axes. The last holds x and y.
struct Corners {
  Value low;
  Value high;
};

Value x_of(Value pairs) { return slice(pairs, -1, 0, 1); }
Value y_of(Value pairs) { return slice(pairs, -1, 1, 1); }
Value area_of(Value size) { return x_of(size) * y_of(size); }
Value squared_length(Value pairs) { return sum(pairs * pairs, {-1}, true); }
Value angle_of(Value size) { return apply(Op::Atan, {x_of(size) / (relu(y_of(size)) + kTiny)}); }

/// One less the IoU, plus the distance of the centres and the difference of the shapes.
Value overlap_loss(const Corners& found, const Corners& truth) {
  const Value size = found.high - found.low;
  const Value true_size = truth.high - truth.low;
  const Value shared = area_of(relu(minimum(found.high, truth.high) - maximum(found.low, truth.low)));
  const Value miss = 1 - shared / (abs(area_of(size)) + area_of(true_size) - shared + kTiny);
  const Value around = squared_length(maximum(found.high, truth.high) - minimum(found.low, truth.low));
  const Value apart = squared_length(found.low + found.high - truth.low - truth.high) / 4;
  const Value turn = (angle_of(size) - angle_of(true_size)) * (2 / std::numbers::pi);
  const Value skew = turn * turn;
  return miss + apart / (around + kTiny) + skew * stop_gradient(skew / (miss + skew + kTiny));
}

/// The cross-entropy of `scores`, [..., sides, bins], against the two bins around each distance; the mean of the sides.
Value distance_loss(Value scores, Value distances) {
  const int64_t bins = scores.extent(-1);
  const Value wanted = reshape(clamp(distances, 0, bins - 1.0), with_extent(scores.shape(), 3, 1));
  const Value shares = relu(1 - abs(wanted - iota(scores.builder(), bins, DType::Float32)));
  return -mean(sum(shares * log_softmax(scores, -1), {-1}, false), {-1}, true);
}

/// The first `count` rows of `x`, [batch, rows, anchors], at the chosen anchors: [batch, chosen, count].
Value at_anchors(Value x, Value chosen, int64_t count) {
  const Index n = index(chosen.extent(0));
  const Index k = index(chosen.extent(1));
  const Index row = index(count);
  return raster({n, k, row}, x({n, row, 0}).indexed(2, chosen({n, k})));
}

class DetectionTerm final : public Term {
 public:
  using Term::Term;

  std::vector<std::string> values() const override {
    std::vector<std::string> names = layout().grids;
    names.insert(names.begin(), {stated.scores.value, stated.output, layout().boxes});
    if (layout().bins > 0) names.push_back(layout().distances);
    return names;
  }

  /// The mean is over the boxes, where a photo without any counts as one. Unlike the sum of the anchors' targets, that
  /// is known before the model runs, so it is the same however the batch is cut.
  Targets targets(const Batch& batch, const Describe& describe) const override {
    if (!are_boxes(batch.labels) || batch.labels.size() == 0) {
      fail(
          "labels of shape {} are no boxes: give floats of [examples, boxes, 5], with rows of class, left, top, right "
          "and bottom, and pad them with class -1",
          to_string(batch.labels.shape()));
    }
    const Tensor feed = batch.labels.cast(DType::Float32).clone();
    const Tensor counts(DType::Float32, {feed.shape()[0]});
    Targets targets{{{kBoxesFeed, feed}, {kWeightsFeed, counts}}, 0};
    float* label = feed.values<float>().data();
    for (int64_t example = 0; float& count : counts.values<float>()) {
      for (int64_t box = 0; box < feed.shape()[1]; ++box, label += kBoxColumns) {
        if (label[0] < 0) {
          std::fill_n(label, kBoxColumns, 0.0F);
          continue;
        }
        check_box(label, example, describe);
        label[0] += 1;
        count += 1;
      }
      count = std::max(count, 1.0F);
      targets.total += count;
      ++example;
    }
    return targets;
  }

  LoweredLoss lower(const Trace& trace) const override {
    Builder& builder = trace.builder;
    const auto floats = [&](const std::string& name) { return cast(trace.bindings.at(name), DType::Float32); };
    const Value found_boxes = floats(layout().boxes);
    const Value logits = floats(stated.scores.value);
    const Value boxes = floats(kBoxesFeed);
    const Value counts = floats(kWeightsFeed);
    const Value anchors = builder.constant(anchors_of(trace, logits.extent(2)));

    const int64_t rows = boxes.extent(0);
    const int64_t slots = boxes.extent(1) * kAnchorsPerBox;
    const Value output = concat({found_boxes, sigmoid(logits)}, 1);
    const Values assigned = host("assignment", {stop_gradient(output), boxes, anchors},
                                 {{DType::Int64, {rows, slots}}, {DType::Float32, {rows, slots, 1}}}, assign_anchors);
    const Value chosen = assigned[0];
    const Value target = assigned[1];
    const Indices i = indices({rows, boxes.extent(1), kAnchorsPerBox, kBoxColumns});
    const Value labels = raster({i[0], merge({i[1], i[2]}), i[3]}, boxes({i[0], i[1], i[3]}));

    // The cross-entropy of a logit z against a target t is softplus(z) - t z, and t is 0 but for the chosen anchors.
    const int64_t classes = logits.extent(1);
    const Value softplus = relu(logits) + apply(Op::Log1p, {exp(-abs(logits))});
    const Value is_labelled =
        cast(equal(slice(labels, 2, 0, 1), iota(builder, classes, DType::Float32) + 1), DType::Float32);
    Value by_class =
        sum(softplus, {2}, false) - sum(at_anchors(logits, chosen, classes) * is_labelled * target, {1}, false);
    if (!stated.class_weights.empty())
      by_class = by_class * builder.constant(Tensor::of({classes}, stated.class_weights).cast(DType::Float32));

    const Corners truth{slice(labels, 2, 1, 2), slice(labels, 2, 3, 2)};
    const Value found = at_anchors(found_boxes, chosen, kBoxRows);
    const Value centre = slice(found, 2, 0, 2);
    const Value half = slice(found, 2, 2, 2) / 2;
    Value by_anchor = overlap_loss({centre - half, centre + half}, truth) * kOverlapWeight;
    if (const int64_t bins = layout().bins; bins > 0) {
      const Value anchor = gather(anchors, chosen, 0);
      const Value point = slice(anchor, 2, 0, 2);
      const Value distances = concat({point - truth.low, truth.high - point}, 2) / slice(anchor, 2, 2, 1);
      const Value scores = at_anchors(floats(layout().distances), chosen, kBoxRows * bins);
      by_anchor =
          by_anchor + distance_loss(reshape(scores, {rows, slots, kBoxRows, bins}), distances) * kDistanceWeight;
    }
    // The targets of a box's anchors add up to at most their number.
    const Value by_example = sum(by_class, {1}, false) + sum(by_anchor * target, {1, 2}, false);
    return {sum(by_example * minimum(counts, 1), {0}, false) / kAnchorsPerBox,
            sum(counts, {0}, false),
            {floats(stated.output)}};
  }

 private:
  const AnchorLayout& layout() const { return stated.scores.anchors; }

  void check_box(const float* label, int64_t example, const Describe& describe) const {
    if (label[0] != std::floor(label[0]) || label[0] >= static_cast<float>(stated.scores.classes))
      fail("{}: class {} is none of the detector's {}", describe(example), label[0], stated.scores.classes);
    const float width = label[3] - label[1];
    const float height = label[4] - label[2];
    if (!(width >= 0 && height >= 0 && std::isfinite(width + height))) {
      fail("{}: {}, {}, {}, {} are not the left, top, right and bottom of a box", describe(example), label[1], label[2],
           label[3], label[4]);
    }
  }

  /// Rows of x, y and stride: the centre of each cell of each grid.
  Tensor anchors_of(const Trace& trace, int64_t count) const {
    std::vector<float> values;
    for (size_t k = 0; k < layout().grids.size(); ++k) {
      const Value grid = trace.bindings.at(layout().grids[k]);
      const auto stride = static_cast<float>(layout().strides.at(k));
      for (int64_t y = 0; y < grid.extent(2); ++y) {
        for (int64_t x = 0; x < grid.extent(3); ++x)
          values.insert(values.end(), {(x + 0.5F) * stride, (y + 0.5F) * stride, stride});
      }
    }
    if (std::ssize(values) != 3 * count) fail("the detector's {} anchors are not the cells of its grids", count);
    return Tensor::of({count, 3}, values);
  }
};

}  // namespace

std::unique_ptr<Term> detection_term(const LossTerm& term) {
  require_built<kBoxesPart>();
  return std::make_unique<DetectionTerm>(term);
}

}  // namespace regio
