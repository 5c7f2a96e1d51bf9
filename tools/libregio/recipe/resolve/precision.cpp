// Mixed precision gives the terms of a sum one scale. Beside a padding value of -9999, or a feature in much smaller
// units, the others would lose their digits, even if a mask or a tiny weight then takes the large ones away.
#include <algorithm>
#include <cmath>

#include "core/convert.hpp"
#include "core/text.hpp"
#include "tools/libregio/recipe/resolve.hpp"

namespace regio {
namespace {

constexpr int64_t kMostSampledNumbers = 1 << 16;
/// A weight's gradient erred by 1% where the padding was this many times the smallest tenth of the numbers. In photos
/// and normal noise, the ratio is under 256.
constexpr double kWidestRange = 512;

bool spans_wide_range(const Tensor& input) {
  std::vector<double> sizes;
  const int64_t stride = input.size() / kMostSampledNumbers | 1;  // odd, so as to meet every channel of 2^n
  for (int64_t at = 0; at < input.size(); at += stride) {
    double number = 0;
    convert(input.dtype(), input.data() + at * element_bytes(input.dtype()), 1, DType::Float64, &number, 1, 1);
    if (number != 0 && std::isfinite(number)) sizes.push_back(std::abs(number));
  }
  if (sizes.empty()) return false;
  const double small = *std::ranges::max_element(sizes) / kWidestRange;
  return 10 * std::ranges::count_if(sizes, [&](double size) { return size < small; }) > std::ssize(sizes);
}

}  // namespace

Precision resolve_precision(Precision so_far, const TrainOptions& options, const Tensors& inputs, const Note& note) {
  if (so_far != Precision::Mixed || options.precision) return so_far;
  for (const auto& [name, input] : inputs) {
    if (!is_float(input.dtype()) || !spans_wide_range(input)) continue;
    note(
        text("Training is in float32, since the numbers of \"{}\" differ too much in size for mixed precision.", name));
    return Precision::Float32;
  }
  return so_far;
}

}  // namespace regio
