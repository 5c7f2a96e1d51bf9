#include "tools/libregio/loss/boxes.hpp"

#include <algorithm>
#include <cmath>

namespace regio {
namespace {

struct Anchor {
  float x;
  float y;
  float stride;
};

struct Candidate {
  int64_t anchor;
  float overlap;
  double alignment;
};

/// Those inside the box whose score and overlap are highest together. A box that is thinner than the finest grid
/// counts as that wide, so that it has some.
std::vector<Candidate> best_aligned(const FedBox& box, const AnchorScores& scores, const Anchor* anchors) {
  const auto [left, top, right, bottom] = box.edges;
  const float width = std::max(right - left, anchors[0].stride);
  const float height = std::max(bottom - top, anchors[0].stride);
  std::vector<Candidate> best;
  for (int64_t at = 0; at < scores.anchors; ++at) {
    if (std::abs(2 * anchors[at].x - left - right) > width || std::abs(2 * anchors[at].y - top - bottom) > height)
      continue;
    const float iou = overlap(box.edges, scores.box(at));
    const float probability = scores.probability(static_cast<int64_t>(box.class_from_one) - 1, at);
    // A score may have been rounded to 0. Its anchor must still be able to learn.
    const double alignment = std::sqrt(std::max(probability, 1e-9F)) * std::pow(double{iou}, 6);
    if (!(alignment > 0)) continue;
    const auto is_worse = [&](const Candidate& other) { return other.alignment < alignment; };
    best.insert(std::ranges::find_if(best, is_worse), {at, iou, alignment});
    if (std::ssize(best) > kAnchorsPerBox) best.pop_back();
  }
  return best;
}

void assign_example(std::span<const FedBox> boxes, const AnchorScores& scores, const Anchor* anchors, int64_t* chosen,
                    float* targets) {
  // An anchor that several boxes want goes to the one that its own box overlaps most.
  std::vector<std::vector<Candidate>> wanted(boxes.size());
  std::vector<float> best_overlap(scores.anchors);
  for (size_t k = 0; k < boxes.size(); ++k) {
    if (boxes[k].class_from_one > 0) wanted[k] = best_aligned(boxes[k], scores, anchors);
    for (const Candidate& one : wanted[k]) best_overlap[one.anchor] = std::max(best_overlap[one.anchor], one.overlap);
  }
  for (size_t k = 0; k < boxes.size(); ++k) {
    std::erase_if(wanted[k], [&](const Candidate& one) { return one.overlap != best_overlap[one.anchor]; });
    float highest = 0;
    for (const Candidate& one : wanted[k]) highest = std::max(highest, one.overlap);
    for (size_t slot = k * kAnchorsPerBox; const Candidate& one : wanted[k]) {
      best_overlap[one.anchor] = -1;  // taken, should another box tie
      chosen[slot] = one.anchor;
      targets[slot++] = static_cast<float>(highest * one.alignment / wanted[k][0].alignment);
    }
  }
}

}  // namespace

float overlap(const Edges& a, const Edges& b) {
  const float width = std::min(a[2], b[2]) - std::max(a[0], b[0]);
  const float height = std::min(a[3], b[3]) - std::max(a[1], b[1]);
  if (!(width > 0 && height > 0)) return 0;
  return width * height / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - width * height);
}

std::span<const FedBox> boxes_in(const Tensor& feed, int64_t example) {
  const int64_t count = feed.shape()[1];
  return {reinterpret_cast<const FedBox*>(feed.data()) + example * count, static_cast<size_t>(count)};
}

AnchorScores::AnchorScores(const Tensor& output, int64_t example)
    : classes(output.shape()[output.rank() - 2] - kBoxRows),
      anchors(output.shape().back()),
      values_(output.values<float>().data() + example * (kBoxRows + classes) * anchors) {}

Edges AnchorScores::box(int64_t anchor) const {
  const float x = values_[anchor];
  const float y = values_[anchors + anchor];
  const float half_width = values_[2 * anchors + anchor] / 2;
  const float half_height = values_[3 * anchors + anchor] / 2;
  return {x - half_width, y - half_height, x + half_width, y + half_height};
}

void assign_anchors(std::span<const Tensor> inputs, std::span<Tensor> outputs) {
  const std::span<int64_t> chosen = outputs[0].values<int64_t>();
  const std::span<float> targets = outputs[1].values<float>();
  std::ranges::fill(chosen, 0);
  std::ranges::fill(targets, 0.0F);
  const int64_t slots = inputs[1].shape()[1] * kAnchorsPerBox;
  for (int64_t example = 0; example < inputs[1].shape()[0]; ++example) {
    assign_example(boxes_in(inputs[1], example), {inputs[0], example},
                   reinterpret_cast<const Anchor*>(inputs[2].data()), &chosen[example * slots],
                   &targets[example * slots]);
  }
}

}  // namespace regio
