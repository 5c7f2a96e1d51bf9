// Boxes as the loss and the metric read them, and which anchors learn each.
#pragma once

#include <array>

#include "tools/libregio/edit/head/detector.hpp"

namespace regio {

/// Left, top, right and bottom.
using Edges = std::array<float, 4>;
/// Their intersection over their union.
float overlap(const Edges& a, const Edges& b);

/// A row of labels as a feed: the class number is one higher, so that zeros are padding.
struct FedBox {
  float class_from_one;
  Edges edges;
};
constexpr const char* kBoxesFeed = "regio.boxes";
/// For the metric alone: the Edges of each example's photo in the input, which may be infinite.
constexpr const char* kPhotosFeed = "regio.photos";
/// Those of one example in the feed of boxes, with its padding.
std::span<const FedBox> boxes_in(const Tensor& feed, int64_t example);

/// A detector's output for one example.
class AnchorScores {
 public:
  /// `output` is float32, and must outlive it.
  AnchorScores(const Tensor& output, int64_t example);

  Edges box(int64_t anchor) const;
  float probability(int64_t number, int64_t anchor) const { return values_[(kBoxRows + number) * anchors + anchor]; }

  int64_t classes;
  int64_t anchors;

 private:
  const float* values_;
};

/// How many anchors learn each box, at most.
constexpr int64_t kAnchorsPerBox = 10;

/// Task-aligned assignment (TOOD, arXiv 2108.07755), as a host step. It reads the detector's output, the feed of boxes,
/// and the anchors as rows of x, y and stride. For each box, it gives kAnchorsPerBox anchors and the score that each
/// should have, which is 0 for one that does not count.
void assign_anchors(std::span<const Tensor> inputs, std::span<Tensor> outputs);

}  // namespace regio
