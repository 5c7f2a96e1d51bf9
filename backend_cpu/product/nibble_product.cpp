// Which products read rows of 4-bit codes as they are, and in which format. What is left goes to the float GEMM, whose
// packer decodes.
#include <bit>
#include <cmath>

#include "backend_cpu/product/nibble_format.hpp"

namespace regio::cpu {
namespace {

/// Up to these many rows, a dot product for each is quicker than packing panels (Zen 3).
constexpr int64_t kMostDotRows = 5;

bool has_grouped_rows(const Encoding& encoding) {
  const bool whole_groups = encoding.columns % kGroupTaps == 0 && encoding.block_columns >= kGroupTaps &&
                            std::has_single_bit(static_cast<uint64_t>(encoding.block_columns));
  return encoding.codes.dtype() == DType::UInt4 && encoding.is_scaled() && encoding.block_rows == 1 && whole_groups &&
         encoding.columns <= kMostNibbleTaps;
}

/// Whether each code less its zero point is a whole number of at most 15.
bool zero_points_are_codes(const Tensor& zero_points) {
  if (zero_points.size() != 1) return zero_points.size() == 0 || zero_points.dtype() == DType::UInt4;
  const float common = zero_points.to_vector<float>().front();
  return common >= 0 && common <= 15 && common == std::floor(common);
}

/// Finds the rows and the columns. Returns whether the columns are neighbouring rows of the weight, or else begin at
/// its groups and stay within one row.
bool find_rows_and_columns(NibbleProduct& product) {
  const ReduceStep& step = product.step;
  const Shape& strides = product.rhs.strides;
  const int64_t row_length = product.encoding.columns;
  for (int loop = 0; loop < step.target_loops; ++loop)
    (strides[loop] == 0 || step.sizes[loop] == 1 ? product.rows : product.columns) |= loop_bit(loop);
  if (product.columns == 0 || (product.columns & loops_moving(product.lhs)) != 0) return false;

  const int last = last_loop_of(product.columns);
  product.is_transposed = strides[last] == 1;
  const int64_t granule = product.is_transposed ? kGroupTaps : row_length;
  int64_t reach = product.rhs.offset % row_length;
  for (int loop = 0; loop <= last; ++loop) {
    if ((product.columns & loop_bit(loop)) == 0) continue;
    if (strides[loop] < 0 || (loop < last && strides[loop] % granule != 0)) return false;
    reach += (step.sizes[loop] - 1) * strides[loop];
  }
  return product.rhs.offset % granule == 0 &&
         (product.is_transposed ? reach < row_length : strides[last] == row_length);
}

/// Orders the loops of the taps. Returns whether together they step evenly across the columns' direction.
bool find_taps(NibbleProduct& product) {
  const ReduceStep& step = product.step;
  const int64_t row_length = product.encoding.columns;
  const Span whole = Span::of(step.sizes);
  const auto next_loop = [&] {
    const int64_t stride = product.taps * (product.is_transposed ? row_length : 1);
    for (int loop = step.target_loops; loop < whole.loops; ++loop) {
      if (step.sizes[loop] > 1 && product.rhs.strides[loop] == stride) return loop;
    }
    return -1;
  };
  for (int loop = next_loop(); loop >= 0; loop = next_loop()) {
    product.tap_loops[product.tap_loop_count++] = loop;
    product.taps *= step.sizes[loop];
  }
  return product.taps > 1 && product.taps == whole.points(loop_range(step.target_loops, whole.loops)) &&
         (product.is_transposed || product.taps <= row_length);
}

std::unique_ptr<GemmFormat> nibble_format(NibbleProduct product, const Setting& setting) {
  if (!has_grouped_rows(product.encoding) || !find_rows_and_columns(product) || !find_taps(product)) return nullptr;
  const bool is_mixed = product.step.precision == Precision::Mixed;
  const bool rounds = is_mixed || (product.encoding.may_round_activations && !product.is_transposed);
  if (!product.is_transposed && Span::of(product.step.sizes).points(product.rows) <= kMostDotRows)
    return nibble_dot_format(product, setting, rounds);
  if (!rounds || !zero_points_are_codes(product.encoding.zero_points)) return nullptr;
  // Without an instruction for products of bytes, those of 16 bits are 1.7 times as fast (SSE2 on Zen 3).
  const bool multiplies_bytes = setting.kernels.nibbles->packers.fold_factors != nullptr;
  return is_mixed && !multiplies_bytes ? nullptr : nibble_tile_format(product, setting);
}

}  // namespace

std::unique_ptr<StepRunner> nibble_product_runner(const ReduceStep& step, const Setting& setting) {
  if constexpr (!kBuildsIntegerProducts) return nullptr;
  if (step.factors.size() != 2 || step.target_loops + 2 > kMaxLoops || !is_float32(step, setting)) return nullptr;
  if (!has_all_points(step)) return nullptr;
  const auto encoding_of = [&](size_t factor) { return setting.plan.buffers[step.factors[factor].buffer].encoding(); };
  const size_t weight = encoding_of(1) != nullptr ? 1 : 0;
  if (encoding_of(weight) == nullptr) return nullptr;
  return gemm_runner(
      nibble_format({step, step.factors[1 - weight], step.factors[weight], *encoding_of(weight)}, setting), setting);
}

}  // namespace regio::cpu
