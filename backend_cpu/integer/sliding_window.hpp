// Finds the window in a depthwise product's strides and cells.
#pragma once

#include "backend_cpu/product/partition.hpp"

namespace regio::cpu {

/// A line of pixels runs along the last row loop. If a tap loop walks the input the same way, tap t of pixel p reads
/// position p * pixel_step + t * tap_step of a row, and neighbours share most of what they read. The other tap loops
/// pick the rows. Without such a loop each tap is a row.
struct Slide {
  /// Lines whose pixels all read the same rows, between the same positions.
  struct Stretch {
    Box box;
    int64_t begin = 0;
    int64_t end = 0;
    std::vector<std::pair<int64_t, int64_t>> rows;  ///< The number of each, and its offset.
  };

  /// That so many pixels of a line read.
  int64_t positions(int64_t pixels) const { return (pixels - 1) * pixel_step + (taps - 1) * tap_step + 1; }

  int pixel_loop;  ///< -1 without rows.
  int tap_loop = -1;
  int64_t taps = 1;  ///< Along `tap_loop`.
  int64_t row_count = 0;
  int64_t stride = 0;  ///< From one position to the next.
  int64_t pixel_step = 1;
  int64_t tap_step = 0;
  std::vector<Stretch> stretches;
};

/// For lines that are cut to at most so many pixels.
Slide slide_of(const GemmLoops& loops, int64_t most_pixels);

}  // namespace regio::cpu
