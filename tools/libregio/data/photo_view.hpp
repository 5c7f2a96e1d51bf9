// Where a photo and its boxes lie in a detector's input, and the random changes of that in training.
#pragma once

#include "box_labels.hpp"
#include "tools/libregio/images/shrinking.hpp"

namespace regio::data {

/// Along one axis, a fraction f of the photo lies at `start + f * extent`. A negative extent mirrors it.
struct PhotoSpan {
  double start = 0;
  double extent = 0;
};

struct PhotoView {
  ImageSize input;
  PhotoSpan x;
  PhotoSpan y;

  /// Mirrored for half of all seeds.
  PhotoView flipped(uint64_t seed) const;
  /// Scaled about the input's centre, and shifted.
  PhotoView moved(uint64_t seed) const;

  /// In the input's pixels, and cut to it. Nothing if too little of the box is left.
  std::optional<std::array<float, 4>> edges_of(const BoxLabel& box) const;
  /// An image of the input's size, grey where `photo` does not reach.
  Image render(const Image& photo) const;
};

}  // namespace regio::data
