#include "geometry/rules/masked_softmax.hpp"

#include <cmath>
#include <set>

#include "geometry/builder/ops.hpp"

namespace regio::rules {
namespace {

/// A score, or a term added to one, that hides its key. Files of float16 have no lower number than -65,504.
constexpr double kHidden = -65000;

/// The function that computes `y`, if it does not move elements.
struct Function {
  Op op;
  Values operands;
};

std::optional<Function> function_behind(Value y) {
  const Map* map = y.builder().map_behind(y.id());
  if (map == nullptr || y.builder().gradient_override(y.id()) != nullptr) return std::nullopt;
  Function function{map->op};
  for (const Access& access : map->operands) {
    const Value operand = function.operands.emplace_back(&y.builder(), access.value);
    if (operand.rank() > y.rank()) return std::nullopt;
    for (int64_t back = 1; back <= operand.rank(); ++back) {
      const bool is_aligned =
          operand.extent(-back) == y.extent(-back) && access.at.end()[-back] == map->target.at.end()[-back];
      if (!is_aligned && operand.extent(-back) != 1) return std::nullopt;
    }
  }
  return function;
}

/// NaN unless it is a constant of one number.
double number_of(Value x) {
  return x.size() == 1 && x.builder().is_constant(x) ? x.builder().evaluate(x).to_vector<double>()[0] : NAN;
}

Value softmax_behind(Value weights, int depth = 0) {
  constexpr int kDeepest = 4;
  const GradientOverride* known = weights.builder().gradient_override(weights.id());
  if (known != nullptr) return known->softmax != nullptr ? weights : Value();
  const std::optional<Function> f = depth < kDeepest ? function_behind(weights) : std::nullopt;
  for (size_t i = 0; f && i < f->operands.size(); ++i) {
    const bool is_chosen_or_zero = f->op == Op::Select && i > 0 && number_of(f->operands[3 - i]) == 0;
    const bool keeps_zero = is_chosen_or_zero || f->op == Op::Mul || (f->op == Op::Div && i == 0);
    if (!keeps_zero || f->operands[i].shape() != weights.shape()) continue;
    if (const Value found = softmax_behind(f->operands[i], depth + 1)) return found;
  }
  return {};
}

/// Whether the value follows from samples and constants by cheap commands, as a mask does and no activation.
bool is_known_early(Value x) {
  const Builder& builder = x.builder();
  std::set<ValueId> seen;
  for (std::vector<ValueId> pending{x.id()}; !pending.empty();) {
    const Value next(&x.builder(), pending.back());
    pending.pop_back();
    if (builder.is_constant(next) || !seen.insert(next.id()).second) continue;
    const Command* command = builder.command_behind(next.id());
    if (command == nullptr) {
      if (!builder.has_contents(next)) return false;
      continue;
    }
    const auto* reduce = command->as<Reduce>();
    const bool is_cheap = reduce != nullptr ? reduce->factors.size() == 1 : command->as<Scan>() == nullptr;
    if (!is_cheap) return false;
    for (const ValueId read : reads_of(*command)) pending.push_back(read);
  }
  return true;
}

/// Where the last functions before a softmax leave its scores visible. No value if they hide none.
Value visible_among(Value scores) {
  Value visible;
  const auto restrict_to = [&](Value more) { visible = visible ? logical_and(visible, more) : more; };
  while (const std::optional<Function> f = function_behind(scores)) {
    const Values& in = f->operands;
    if (f->op == Op::Select && is_known_early(in[0]) && (number_of(in[1]) <= kHidden || number_of(in[2]) <= kHidden)) {
      const bool shows = number_of(in[2]) <= kHidden;
      restrict_to(shows ? in[0] : logical_not(in[0]));
      scores = in[shows ? 1 : 2];
    } else if (f->op == Op::Add && (is_known_early(in[0]) || is_known_early(in[1]))) {
      const size_t mask = is_known_early(in[1]) ? 1 : 0;
      restrict_to(logical_not(less_equal(in[mask], kHidden)));
      scores = in[1 - mask];
    } else if (f->op == Op::Max && number_of(in[1]) <= kHidden) {
      scores = in[0];
    } else {
      break;
    }
  }
  return visible;
}

}  // namespace

MaskedSoftmax::MaskedSoftmax(Value weights) : weights_(weights), softmax_(softmax_behind(weights)) {
  Builder& builder = weights.builder();
  if (softmax_) visible_ = visible_among({&builder, builder.gradient_override(softmax_.id())->inputs[0]});
}

Value MaskedSoftmax::part(const Box& box, const LiveRange& live) {
  box_ = box;
  live_ = live;
  parts_.clear();
  return part_of(weights_);
}

Value MaskedSoftmax::part_of(Value x) {
  Value& part = parts_[x.id()];
  if (!part && x.shape() == weights_.shape()) part = restated(x);
  if (part) return part;
  for (int64_t back = std::min<int64_t>(x.rank(), 2); back > 0; --back) {
    if (x.extent(-back) > 1) x = slice(x, -back, box_.begin.end()[-back], lengths_of(box_).end()[-back]);
  }
  return part = x;
}

/// No value unless `x` is the softmax, a function or a product of matrices.
Value MaskedSoftmax::restated(Value x) {
  Builder& builder = x.builder();
  if (x.id() == softmax_.id()) {
    const GradientOverride known = *builder.gradient_override(x.id());
    return known.softmax(part_of({&builder, known.inputs[0]}), live_);
  }
  if (const std::optional<Function> f = function_behind(x)) {
    std::vector<Operand> operands;
    for (const Value operand : f->operands) operands.emplace_back(part_of(operand));
    return f->op == Op::Cast ? cast(operands[0].value, x.dtype()) : regio::apply(f->op, operands);
  }
  const Command* command = builder.command_behind(x.id());
  const Reduce* found = command == nullptr ? nullptr : command->as<Reduce>();
  if (found == nullptr || found->factors.size() != 2 || !found->guards.empty() || found->live) return {};
  const Reduce product = *found;  // a copy, since the program grows
  Indices out = product.target.at;
  std::vector<Element> factors;
  for (const Access& factor : product.factors) factors.push_back(Value(&builder, factor.value)(factor.at));
  // Slices, since their gradients add up in one raster.
  for (const int64_t back : {2, 1}) {
    Index& whole = out.end()[-back];
    const Index part = index(lengths_of(box_).end()[-back]);
    if (part.extent() == whole.extent()) continue;
    for (Element& factor : factors) {
      const auto axis = std::ranges::find(factor.at, whole);
      if (axis != factor.at.end()) {
        factor.value = slice(factor.value, axis - factor.at.begin(), box_.begin.end()[-back], part.extent());
        *axis = part;
      }
      if (without(loops_of({whole}), loops_of(factor.at)) != loops_of({whole})) return {};
    }
    whole = part;
  }
  return contract(out, as_indices(product.over), factors[0], factors[1]);
}

}  // namespace regio::rules
