#include <algorithm>
#include <bit>

#include "core/arithmetic.hpp"
#include "regio/dataset.hpp"

namespace regio {

int64_t length_bucket(int64_t length) {
  constexpr int64_t kFinestStep = 16;
  const int64_t counted = std::max<int64_t>(length, 1);
  const int64_t step = std::max(kFinestStep, static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(counted))) / 2);
  return ceil_div(counted, step) * step;
}

}  // namespace regio
