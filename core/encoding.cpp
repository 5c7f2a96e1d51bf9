#include "core/encoding.hpp"

#include <algorithm>

namespace regio {

int64_t Encoding::scale_of(int64_t position) const {
  return position / columns / block_rows * scales_per_row() + position % columns / block_columns;
}

int64_t Encoding::zero_point_of(int64_t position) const {
  if (zero_points.size() <= 1) return 0;
  return position / columns / block_rows * zero_points_per_row() + position % columns / block_columns;
}

Tensor decoded(const Encoding& encoding) {
  Tensor result = encoding.codes.cast(DType::Float32);
  if (!encoding.is_scaled()) return result;
  const std::vector<float> scales = encoding.scales.to_vector<float>();
  const std::vector<float> zero_points = encoding.zero_points.to_vector<float>();
  const std::span<float> numbers = result.values<float>();
  for (int64_t first = 0, length = 0; first < result.size(); first += length) {
    length = std::min(encoding.block_columns, encoding.columns - first % encoding.columns);
    const float scale = scales[encoding.scale_of(first)];
    const float zero_point = zero_points.empty() ? 0 : zero_points[encoding.zero_point_of(first)];
    for (float& number : numbers.subspan(first, length)) number = (number - zero_point) * scale;
  }
  return result;
}

}  // namespace regio
