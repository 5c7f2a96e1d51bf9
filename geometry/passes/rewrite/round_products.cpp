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

/// Rows of 4-bit codes are multiplied as bytes, which is quicker than decoding them at any size and on any processor.
bool has_four_bit_factor(const Program& program, const Reduce& reduce) {
  return kBuildsIntegerProducts && std::ranges::any_of(reduce.factors, [&](const Access& factor) {
           const SharedWeight& weight = program.values[factor.value].weight;
           return weight && weight->encoding && weight->encoding->codes.dtype() == DType::UInt4 &&
                  weight->encoding->block_rows == 1;
         });
}

/// Rounding errs by a small share of a row's largest results. These functions turn that into a large error: a logarithm
/// or a root shows the smallest results as clearly, a whole number jumps, and an angle counts only by its remainder.
bool magnifies_errors(const Program& program, const Command& command) {
  constexpr Op kOps[] = {Op::Log, Op::Floor, Op::Ceil, Op::Round, Op::Rem, Op::Sin, Op::Cos, Op::Tan};
  const auto* map = command.as<Map>();
  if (map == nullptr) return false;
  const DType result = program.values[map->target.value].type;
  if (map->op == Op::Cast) return !is_float(result) && result != DType::Bool;
  if (map->op != Op::Pow) return std::ranges::count(kOps, map->op) > 0;
  const float exponent = number_in(program, map->operands.back().value).value_or(1);
  return exponent > 0 && exponent < 0.5F;
}

/// Whether the digits of its result are those of its operands, and not hidden by an exponential or a comparison.
bool passes_errors_on(const Command& command) {
  constexpr Op kOps[] = {Op::Cast, Op::Neg, Op::Abs, Op::Sqrt, Op::Relu, Op::Add,   Op::Sub,
                         Op::Mul,  Op::Div, Op::Pow, Op::Max,  Op::Min,  Op::Clamp, Op::Select};
  const auto* map = command.as<Map>();
  return map == nullptr || std::ranges::count(kOps, map->op) > 0;
}

/// Walks backwards, so that what leads to such a function stays exact.
void mark_products(const Program& program, std::vector<Command>& commands, const Target& target,
                   std::vector<bool>& must_be_exact) {
  for (auto command = commands.rbegin(); command != commands.rend(); ++command) {
    const bool stays_exact = must_be_exact[writes_of(*command).front()];
    if (magnifies_errors(program, *command) || (stays_exact && passes_errors_on(*command))) {
      for (const ValueId read : reads_of(*command)) must_be_exact[read] = is_float(program.values[read].type);
    }
    if (stays_exact) continue;
    if (auto* scan = command->as<Scan>()) mark_products(program, scan->body, target, must_be_exact);
    auto* reduce = command->as<Reduce>();
    if (reduce == nullptr || !multiplies_floats(program, *reduce)) continue;
    if (has_four_bit_factor(program, *reduce) || rounded_share(program, *reduce, target) < 1)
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
  std::vector<bool> must_be_exact(program.values.size());
  mark_products(program, program.commands, target, must_be_exact);
}

}  // namespace regio
