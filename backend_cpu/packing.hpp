// The second factor of a product, laid out as the kernel reads it: panels of a few vectors' width, each holding its
// columns for one tap after another.
#pragma once

#include <map>

#include "backend_cpu/runner.hpp"

namespace regio::cpu {

/// Packs the columns and taps of `span`, at its first point in the other loops.
/// Taps that fall outside the factor are guarded out, and stay unwritten.
void pack_panels(const Kernels& kernels, const ReduceStep& step, std::span<const float> factor, const Span& span,
                 int64_t width, float* panels, int64_t panel_stride);

/// Packs `rows` rows of the first factor that lie side by side into tiles of `height` rows, each holding its rows for
/// one tap after another.
void pack_rows(const float* factor, const Taps& taps, int64_t rows, int64_t height, float* tiles);

/// Packed constants of a model, shared by the plans and threads that use them. One lives as long as a plan holds it.
class PackedConstants {
 public:
  /// The packing of `constant` that `pattern` describes; `pack` fills a new one of `floats` elements.
  std::shared_ptr<const float> find_or_pack(const Buffer& constant, const Shape& pattern, int64_t floats,
                                            const std::function<void(float*)>& pack);

 private:
  std::mutex mutex_;
  std::map<std::pair<const std::byte*, Shape>, std::weak_ptr<const float>> known_;
};

}  // namespace regio::cpu
