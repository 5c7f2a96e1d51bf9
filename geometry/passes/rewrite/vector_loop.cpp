#include "geometry/passes/rewrite/vector_loop.hpp"

#include <algorithm>

#include "geometry/passes/rewrite/editing.hpp"

namespace regio {
namespace {

/// What a kernel does with its factors when its vectors run along a loop of the result. The best comes last.
enum class Vectorization : uint8_t {
  None,
  FirstFactor,  ///< A GEMM with the factors' roles exchanged, which has to pack the activations.
  LaneWise,     ///< Both factors are vectors, as along the channels of a depthwise convolution or a pool.
  LastFactor,   ///< A GEMM: the first factor is broadcast over vectors of the packed RHS.
};

Vectorization vectorization_along(const Reduce& reduce, size_t axis, const Loop& loop, int64_t fewest_lanes) {
  // A window cannot take vectors along the axes that it slides over, so even two channels are its best choice.
  const bool slides = has_window(reduce);
  const bool is_window_channel = slides && axis > 0;
  if (loop.extent < (is_window_channel ? 2 : fewest_lanes) || is_windowed(reduce, loop)) return Vectorization::None;
  const bool moves_first = uses(reduce.factors.front(), loop);
  const bool moves_last = uses(reduce.factors.back(), loop);
  if (moves_first && moves_last) return is_window_channel ? Vectorization::LaneWise : Vectorization::None;
  if (moves_last) return Vectorization::LastFactor;
  return slides ? Vectorization::None : Vectorization::FirstFactor;
}

/// Whether neighbouring results read some of the same elements.
bool overlaps(const Reduce& reduce) {
  const auto is_injective = [](const Access& factor) { return std::ranges::all_of(factor.at, &Index::is_injective); };
  return !reduce.guards.empty() || !std::ranges::all_of(reduce.factors, is_injective);
}

/// A GEMM along `lanes` needs rows: a loop that moves the other factor alone.
bool is_gemm_without_rows(const Reduce& reduce, const Loop& lanes) {
  const bool moves_last = uses(reduce.factors.back(), lanes);
  const Access& vectors = moves_last ? reduce.factors.back() : reduce.factors.front();
  const auto moves_vectors = [&](const Loop& loop) { return uses(vectors, loop); };
  const bool is_gemm = moves_last != uses(reduce.factors.front(), lanes);
  return is_gemm && std::ranges::all_of(loops_of(reduce.target.at), moves_vectors);
}

/// How many results at the ends of `loop` have taps of their own.
int64_t margin_of(const Reduce& reduce, const Loop& loop) {
  int64_t margin = 0;
  for (const Guard& guard : reduce.guards) {
    const int64_t unit = std::abs(guard.index.factor_of(loop));
    if (unit != 0) margin = std::max(margin, (guard.index.max() - guard.index.min()) / unit - loop.extent + 2);
  }
  return margin;
}

/// How well vectors along `loop` do, in lanes of a GEMM; 0 where they cannot run.
int64_t worth_of(const Program& program, const Reduce& reduce, const Loop& loop) {
  constexpr int64_t kFullLoop = 32;
  const auto counts_examples = [&](const Access& access) { return !access.at.empty() && access.at[0] == Index(loop); };
  const auto can_lie = [&](const Access& access) { return can_lie_along(program, access, loop); };
  const int64_t margin = margin_of(reduce, loop);
  if (loop.extent < std::max(kWideLoop, 2 * margin) || !std::ranges::all_of(reduce.factors, can_lie)) return 0;
  // Bands and threads want the examples apart.
  const bool may_count_examples = counts_examples(reduce.target) || contains(reduce.over, loop);
  if (may_count_examples && std::ranges::any_of(reduce.factors, counts_examples)) return 0;
  // Each result in a margin takes a vector of its own.
  const int64_t worth = margin > 0 ? std::min(loop.extent, kFullLoop - 1) / 4 : std::min(loop.extent, kFullLoop);
  const bool needs_no_copy = stride_along(program, reduce.factors.front(), loop) == 1;
  return needs_no_copy ? 2 * worth : worth;
}

/// The loop that is worth most, and `least` or more; of equals, the last.
std::optional<Loop> best_of(const Program& program, const Reduce& reduce, const Loops& loops, int64_t least) {
  std::optional<Loop> best;
  for (const Loop& loop : loops) {
    const int64_t worth = worth_of(program, reduce, loop);
    if (worth < least) continue;
    least = worth;
    best = loop;
  }
  return best;
}

}  // namespace

std::optional<Loop> unit_loop(const Index& coordinate) {
  for (const Index::Term& term : coordinate.terms()) {
    if (term.factor == 1) return term.loop;
  }
  return std::nullopt;
}

std::optional<Loop> vector_loop(const Reduce& reduce, int64_t fewest_lanes) {
  std::optional<Loop> best_loop;
  Vectorization best = Vectorization::FirstFactor;
  for (size_t axis = 0; axis < reduce.target.at.size(); ++axis) {
    const std::optional<Loop> loop = unit_loop(reduce.target.at[axis]);
    const Vectorization way = loop ? vectorization_along(reduce, axis, *loop, fewest_lanes) : Vectorization::None;
    if (way < best) continue;
    best = way;
    best_loop = loop;
  }
  return best_loop;
}

std::optional<Loop> wider_loop(const Program& program, const Reduce& reduce, const std::optional<Loop>& lanes) {
  if (!is_float_product(program, reduce) || !overlaps(reduce)) return std::nullopt;
  const int64_t present = lanes && !is_gemm_without_rows(reduce, *lanes) ? lanes->extent : 0;
  // Over this many taps, a GEMM of three columns is as quick as vectors along the pixels with their margins (Zen 5).
  constexpr int64_t kDeepSum = 600;
  const bool is_deep = element_count(extents_of(reduce.over)) > kDeepSum;
  if (present >= (is_deep ? 3 : kWideLoop)) return std::nullopt;
  const std::optional<Loop> best = best_of(program, reduce, loops_of(reduce.target.at), present + 1);
  return best != lanes ? best : std::nullopt;
}

std::optional<Loop> summed_lanes(const Program& program, const Reduce& reduce) {
  constexpr int64_t kFewestRows = 32;
  if (!is_float_product(program, reduce) || !overlaps(reduce)) return std::nullopt;
  if (best_of(program, reduce, loops_of(reduce.target.at), kWideLoop)) return std::nullopt;
  Loops loops = reduce.over;
  std::erase_if(loops, [&](const Loop& loop) {
    const bool has_rows = element_count(extents_of(reduce.over)) >= kFewestRows * loop.extent;
    return !has_rows || !uses(reduce.factors.front(), loop) || !uses(reduce.factors.back(), loop);
  });
  return best_of(program, reduce, loops, kWideLoop / 2);
}

bool can_lie_along(const Program& program, const Access& access, const Loop& loop) {
  int axes = 0;
  for (size_t axis = 0; axis < access.at.size(); ++axis) {
    const int64_t unit = access.at[axis].factor_of(loop);
    if (unit == 0) continue;
    const Index rest = access.at[axis] - Index(loop) * unit;
    const bool leads = rest.min() >= 0 && rest.max() < unit && program.values[access.value].shape[axis] % unit == 0;
    if (++axes > 1 || (unit != 1 && !leads)) return false;
  }
  return true;
}

Map copy_along(Program& program, Access& access, const Loop& loop) {
  const Access whole = access;
  const auto walks = [&](const Index& coordinate) { return coordinate.factor_of(loop) != 0; };
  const int64_t axis = std::ranges::find_if(whole.at, walks) - whole.at.begin();
  const int64_t unit = whole.at[axis].factor_of(loop);
  Shape shape = program.values[whole.value].shape;
  Axes layout = program.values[whole.value].layout;
  if (unit > 1) {
    // The rest of the axis comes last among the axes, and lies outside those that a window slides over.
    shape[axis] /= unit;
    shape.push_back(unit);
    layout.insert(layout.begin() + (layout.front() == axis ? 0 : 1), std::ssize(whole.at));
    access.at[axis] = loop;
    access.at.push_back((whole.at[axis] - Index(loop) * unit).simplified());
  }
  access.value = add_value(program, program.values[whole.value].type, shape, with_innermost(layout, access.at, loop));
  const Indices parts = varying_indices(shape);
  Indices joined(parts.begin(), parts.begin() + std::ssize(whole.at));
  if (unit > 1) joined[axis] = parts[axis] * unit + parts.back();
  return {Op::Cast, {{whole.value, joined}}, {access.value, parts}};
}

Axes with_innermost(Axes order, const Indices& at, const Loop& loop) {
  const auto found = std::ranges::find_if(order, [&](int64_t axis) { return at[axis].factor_of(loop) != 0; });
  if (found != order.end()) std::rotate(found, found + 1, order.end());
  return order;
}

}  // namespace regio
