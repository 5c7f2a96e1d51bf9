// Marks the products that gain from factors of 16 bits. A product of R rows, C columns and T taps saves a share of its
// R * C * T multiply-adds, and pays for rounding R * T and C * T elements and for scaling R * C sums.
#include <algorithm>

#include "geometry/passes/passes.hpp"
#include "geometry/passes/rewrite/editing.hpp"

namespace regio {
namespace {

// In multiply-adds of floats, from products of 16 to 2,048 rows, columns and taps on Zen 5 with AVX-512.
constexpr double kRoundingCost = 8;
constexpr double kTransposingCost = 12;
constexpr double kScalingCost = 8;

/// The points of the target's loops that move `factor` and leave `other` alone.
double points_of_own_loops(const Reduce& reduce, const Access& factor, const Access& other) {
  double points = 1;
  for (const Loop& loop : loops_of(reduce.target.at))
    points *= uses(factor, loop) && !uses(other, loop) ? static_cast<double>(loop.extent) : 1;
  return points;
}

/// For each multiply-add of the product, the cost of rounding one factor. A weight is rounded once and for all.
double rounding_cost(const Program& program, const Reduce& reduce, size_t factor) {
  const Access& own = reduce.factors[factor];
  const Access& other = reduce.factors[1 - factor];
  const ValueInfo& value = program.values[own.value];
  const bool is_encoded = value.weight && value.weight->encoding;
  const Loops results = in_memory_order(program, reduce.target, loops_of(reduce.target.at));
  const bool gives_columns = !results.empty() && uses(own, results.back());
  if (value.role == Role::Constant && !is_encoded && gives_columns) return 0;
  const auto is_contiguous = [&](const Loop& tap) { return stride_along(program, own, tap) == 1; };
  const bool is_transposed = !gives_columns && std::ranges::none_of(reduce.over, is_contiguous);
  return (kRoundingCost + (is_transposed ? kTransposingCost : 0)) / points_of_own_loops(reduce, other, own);
}

/// Whether small operands give a small result, whose digits are then theirs.
bool passes_small_values_on(const Command& command) {
  constexpr Op kOps[] = {Op::Cast, Op::Neg, Op::Abs, Op::Sqrt, Op::Add,   Op::Sub,
                         Op::Mul,  Op::Div, Op::Pow, Op::Max,  Op::Clamp, Op::Select};
  const auto* map = command.as<Map>();
  return map == nullptr || std::ranges::count(kOps, map->op) > 0;
}

/// Rounding errs by a share of a row's largest results. A logarithm, as of a spectrum, shows the smallest as clearly,
/// so what leads to one stays exact.
void mark_products(const Program& program, std::vector<Command>& commands, const Target& target,
                   std::vector<bool>& feeds_logarithm) {
  for (auto command = commands.rbegin(); command != commands.rend(); ++command) {
    const auto* map = command->as<Map>();
    const bool is_logarithm = map != nullptr && map->op == Op::Log;
    const bool stays_exact = feeds_logarithm[writes_of(*command).front()];
    if (is_logarithm || (stays_exact && passes_small_values_on(*command))) {
      for (const ValueId read : reads_of(*command)) feeds_logarithm[read] = true;
    }
    if (stays_exact) continue;
    if (auto* scan = command->as<Scan>()) mark_products(program, scan->body, target, feeds_logarithm);
    auto* reduce = command->as<Reduce>();
    if (reduce != nullptr && multiplies_floats(program, *reduce) && rounded_share(program, *reduce, target) < 1)
      reduce->precision = Precision::Mixed;
  }
}

}  // namespace

double rounded_share(const Program& program, const Reduce& reduce, const Target& target) {
  const auto taps = static_cast<double>(element_count(extents_of(reduce.over)));
  const double rounding = rounding_cost(program, reduce, 0) + rounding_cost(program, reduce, 1);
  return 1 / target.rounded_speed + rounding + kScalingCost / taps;
}

void round_products(Program& program, const Target& target) {
  std::vector<bool> feeds_logarithm(program.values.size());
  mark_products(program, program.commands, target, feeds_logarithm);
}

}  // namespace regio
