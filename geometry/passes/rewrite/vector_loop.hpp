// Which loop of a reduction the kernels' vectors should run along.
#pragma once

#include "core/ir/program.hpp"

namespace regio {

/// Fewer lanes than this leave most of a register tile empty.
constexpr int64_t kWideLoop = 8;

inline bool is_float_product(const Program& program, const Reduce& reduce) {
  return reduce.factors.size() == 2 && program.values[reduce.factors.front().value].type == DType::Float32;
}

/// The loop that steps through an axis one by one, if there is one.
std::optional<Loop> unit_loop(const Index& coordinate);

/// The loop that a product or a window is best vectorised along, of those that end an axis; of equals, the last.
std::optional<Loop> vector_loop(const Reduce& reduce, int64_t fewest_lanes);

/// A better loop for a sliding product that `lanes` serves badly: the groups of a convolution with few results in
/// each, or the pixels of one with few channels. It may be the leading digit of an axis.
std::optional<Loop> wider_loop(const Program& program, const Reduce& reduce, const std::optional<Loop>& lanes);

/// The best summed loop of a sliding product that adds many rows into few results, as the gradient of a filter with
/// few channels does. Its lanes had better be added up once, at the end.
std::optional<Loop> summed_lanes(const Program& program, const Reduce& reduce);

/// Whether the access ignores `loop`, or some copy of its value has that contiguous.
bool can_lie_along(const Program& program, const Access& access, const Loop& loop);
/// Makes `access` name a new value that has `loop` innermost, and gives the copy from the old value to that. An axis
/// of which the loop is the leading digit becomes two.
Map copy_along(Program& program, Access& access, const Loop& loop);

/// `order` with the axis that `loop` walks moved to the end.
Axes with_innermost(Axes order, const Indices& at, const Loop& loop);

}  // namespace regio
