// The sliding window of pools and convolutions.
#pragma once

#include "geometry/rules/rule.hpp"

namespace regio {

/// Checks a node's kernel, strides, dilations and padding once, and gives the loops of its spatial axes.
class Window {
 public:
  struct Axis {
    int64_t image = 0;  ///< The extent that the window slides over.
    int64_t kernel = 1;
    int64_t stride = 1;
    int64_t dilation = 1;
    int64_t pad_before = 0;
    int64_t pad_after = 0;
    int64_t stops = 0;  ///< How many places the window takes.

    int64_t span() const { return (kernel - 1) * dilation + 1; }
  };

  /// Slides over an image of the given spatial extents.
  static Window over(const Rule& r, const Shape& image, const Shape& kernel);
  /// Takes the given number of stops, and finds the image that they cover, as ConvTranspose does.
  static Window transposed(const Rule& r, const Shape& stops, const Shape& kernel);

  const std::vector<Axis>& axes() const { return axes_; }
  Shape image() const;
  /// One loop for each axis, over the places of the window.
  const Indices& stops() const { return stops_; }
  /// One loop for each axis, over the kernel.
  const Indices& taps() const { return taps_; }
  /// The image's coordinates under a tap at a stop. They may lie in the padding.
  Indices position() const;
  /// How many taps of each stop lie in the image, or in the padded image. It broadcasts against the stops.
  Value tap_counts(Builder& builder, bool with_padding, DType type) const;

 private:
  explicit Window(std::vector<Axis> axes);

  std::vector<Axis> axes_;
  Indices stops_;
  Indices taps_;
};

/// The extents after the batch and channel axes.
Shape spatial_shape(Value x);

}  // namespace regio
