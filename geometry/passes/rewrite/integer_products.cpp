// Lets products and pools of dequantised bytes read the bytes, and scales their results instead.
//
//     a = (cast(x) - zx) * sx                s = sum((x - zx) * (w - zw))     exact, in integers
//     b = (cast(w) - zw) * sw        ->      y = s * sx * sw
//     y = sum(a * b)
//
// Gradients have been derived by now, from the float form, which stays wherever they read it.
#include <algorithm>
#include <cmath>
#include <utility>

#include "core/convert.hpp"
#include "geometry/passes/passes.hpp"
#include "geometry/passes/rewrite/editing.hpp"

namespace regio {
namespace {

/// With fewer columns, floats are as fast: most of each integer vector would be wasted.
constexpr int64_t kFewestByteColumns = 8;
constexpr int64_t kFewestByteChannels = 16;
/// A depthwise kernel keeps a whole window in its working memory.
constexpr int64_t kMostByteWindowTaps = 1024;

/// A reduction whose factors are followed back to their bytes. Scales and zero points join its list of factors on the
/// way, so that they too keep up when a view splits a loop.
class Dequantization {
 public:
  /// Where the parts of a factor are in that list.
  struct Parts {
    size_t codes;
    std::optional<size_t> scale;
    std::optional<size_t> zero_point;
  };

  Dequantization(Program& program, const std::vector<const Command*>& producers, Command command)
      : program_(program), producers_(producers), command_(std::move(command)) {}

  Reduce& reduce() { return *command_.as<Reduce>(); }
  Access& operator[](size_t place) { return reduce().factors[place]; }

  std::optional<Parts> follow(size_t factor) {
    Parts parts{factor};
    if (!take_operand(factor, Op::Mul, parts.scale) || !take_operand(factor, Op::Sub, parts.zero_point)) return {};
    if (!reach_bytes(factor)) return {};
    if (parts.zero_point && (!reach_bytes(*parts.zero_point) || type_of(*parts.zero_point) != type_of(factor)))
      return {};
    const auto is_fixed = [&](std::optional<size_t> place) { return !place || stays_during_sum((*this)[*place]); };
    return is_fixed(parts.scale) && is_fixed(parts.zero_point) ? std::optional(parts) : std::nullopt;
  }

  bool is_one_number(std::optional<size_t> place) { return !place || loops_of((*this)[*place].at).empty(); }
  DType type_of(size_t place) { return program_.values[(*this)[place].value].type; }

  Access zero_point_of(const Parts& parts) {
    if (parts.zero_point) return (*this)[*parts.zero_point];
    return {add_constant(program_, Tensor(type_of(parts.codes), {}))};
  }

 private:
  const Command* command_behind(size_t place) {
    const ValueId value = (*this)[place].value;
    return value < std::ssize(producers_) ? producers_[value] : nullptr;
  }

  bool read_through(size_t place, const Copy& view) {
    const ValueId before = (*this)[place].value;
    read_factor_through(view, command_, place);
    return (*this)[place].value != before;
  }

  /// Passes the views that it can, and returns the function `op` behind them, or null.
  const Map* function_behind(size_t place, Op op) {
    const Command* source = command_behind(place);
    while (source != nullptr && view_of(*source) != nullptr && read_through(place, *view_of(*source)))
      source = command_behind(place);
    const Map* map = source == nullptr ? nullptr : source->as<Map>();
    return map != nullptr && map->op == op ? map : nullptr;
  }

  /// If `op` gives the factor, moves on to its first operand and lists the second. Returns false if that fails.
  bool take_operand(size_t factor, Op op, std::optional<size_t>& second) {
    const Map* map = function_behind(factor, op);
    if (map == nullptr) return true;
    second = reduce().factors.size();
    reduce().factors.push_back((*this)[factor]);
    if (!read_through(*second, {map->operands[1], map->target})) return false;
    function_behind(*second, op);
    return read_through(factor, {map->operands[0], map->target});
  }

  bool reach_bytes(size_t place) {
    const Map* cast = function_behind(place, Op::Cast);
    if (cast == nullptr || !read_through(place, {cast->operands[0], cast->target})) return false;
    function_behind(place, Op::Cast);
    return is_byte(type_of(place));
  }

  /// Guards do not protect it either, so it must stay inside its tensor.
  bool stays_during_sum(const Access& access) {
    const Shape& shape = program_.values[access.value].shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (access.at[axis].min() < 0 || access.at[axis].max() >= shape[axis]) return false;
    }
    return std::ranges::none_of(reduce().over, [&](const Loop& loop) { return uses(access, loop); });
  }

  Program& program_;
  const std::vector<const Command*>& producers_;
  Command command_;
};

/// Whether the layout pass will find a loop that fills the integer kernels' vectors.
bool fills_byte_vectors(const Reduce& reduce) {
  int64_t columns = 0;
  int64_t channels = 0;
  for (size_t axis = 0; axis < reduce.target.at.size(); ++axis) {
    for (const auto& [loop, factor] : reduce.target.at[axis].terms()) {
      if (factor != 1 || is_windowed(reduce, loop) || !uses(reduce.factors.back(), loop)) continue;
      if (!uses(reduce.factors.front(), loop)) {
        columns = loop.extent;
      } else if (axis > 0 && has_window(reduce)) {
        channels = loop.extent;
      }
    }
  }
  if (columns > 0) return columns >= kFewestByteColumns;
  return channels >= kFewestByteChannels && element_count(extents_of(reduce.over)) <= kMostByteWindowTaps;
}

/// Whether it adds up a part of each plane, unpadded, as an average pool does. Such a sum of bytes is exact in floats.
bool sums_planes(const Reduce& reduce) {
  const std::vector<Index>& at = reduce.factors.front().at;
  if (reduce.combine != Combine::Sum || !reduce.guards.empty() || reduce.over.size() < 2 || at.size() < 4) return false;
  const Loops channels = loops_of({at[1]});
  const bool keeps_channels = channels.size() == 1 && uses(reduce.target, channels.front());
  return keeps_channels && channels.front().extent >= kFewestByteChannels &&
         element_count(extents_of(reduce.over)) <= kMostIntegerTaps;
}

class IntegerRewriter {
 public:
  IntegerRewriter(Program& program, bool packs_weights)
      : program_(program), packs_weights_(packs_weights), producers_(program.values.size()) {
    for (const ValueInfo& value : program.values) is_constant_.push_back(value.role == Role::Constant);
    note_results(program.commands);
  }

  std::vector<Command> rewritten(const std::vector<Command>& commands) {
    std::vector<Command> outer = std::exchange(commands_, {});
    for (const Command& command : commands) {
      const auto* reduce = command.as<Reduce>();
      const bool is_replaced = reduce != nullptr && !is_constant_[reduce->target.value] &&
                               (reduce->factors.size() == 2 ? rewrite_product(command) : rewrite_pool(command));
      if (is_replaced) continue;
      Command kept = command;
      if (auto* scan = kept.as<Scan>()) scan->body = rewritten(scan->body);
      commands_.push_back(std::move(kept));
    }
    return std::exchange(commands_, std::move(outer));
  }

 private:
  using Parts = Dequantization::Parts;

  void note_results(const std::vector<Command>& commands) {
    for (const Command& command : commands) {
      if (const auto* scan = command.as<Scan>()) note_results(scan->body);
      const bool is_constant = std::ranges::all_of(reads_of(command), [&](ValueId read) { return is_constant_[read]; });
      for (const ValueId written : writes_of(command)) {
        is_constant_[written] = is_constant;
        producers_[written] = &command;
      }
    }
  }

  bool rewrite_product(const Command& command) {
    Dequantization trace(program_, producers_, command);
    const DType type = program_.values[trace.reduce().target.value].type;
    if (type != DType::Float32 && type != DType::Int32) return false;
    if (is_constant_[trace[0].value]) std::swap(trace[0], trace[1]);
    // Weights that change would be packed for each run, which only int32, with no other kernel, is glad of.
    const bool must_pay = type == DType::Float32;
    if (must_pay && (!packs_weights_ || !is_constant_[trace[1].value])) return false;
    const std::optional<Parts> x = trace.follow(0);
    const std::optional<Parts> w = x ? trace.follow(1) : std::nullopt;
    if (!x || !w || !trace.is_one_number(x->zero_point)) return false;

    Reduce product = trace.reduce();
    product.factors.resize(2);
    if (element_count(extents_of(product.over)) > kMostIntegerTaps) return false;
    if (must_pay && !fills_byte_vectors(product)) return false;
    product.zero_points = {trace.zero_point_of(*x), trace.zero_point_of(*w)};
    begin_with(std::move(product), type, command);
    for (const std::optional<size_t>& scale : {x->scale, w->scale}) {
      if (scale) continue_with(Op::Mul, {trace[*scale]}, type);
    }
    end_in(command);
    return true;
  }

  /// Dequantising keeps the order, so the extreme of the bytes is that of their numbers. Their sum holds the zero point
  /// once for each.
  bool rewrite_pool(const Command& command) {
    const Reduce& original = *command.as<Reduce>();
    const bool is_extreme = original.combine == Combine::Max || original.combine == Combine::Min;
    if (original.winner != kNoValue || program_.values[original.target.value].type != DType::Float32) return false;
    Dequantization trace(program_, producers_, command);
    const std::optional<Parts> x = trace.follow(0);
    if (!x || !x->scale || !is_positive_number(trace[*x->scale].value) || !trace.is_one_number(x->zero_point))
      return false;
    Reduce pool = trace.reduce();
    pool.factors.resize(1);
    if (!(is_extreme ? fills_byte_vectors(pool) : sums_planes(original) && pool.guards.empty())) return false;

    const auto number_from = [&](Op op, std::vector<Access> operands) {
      Access number{add_value(program_, DType::Float32, {}, {})};
      commands_.push_back({Map{op, std::move(operands), number}, command.origin, command.phase});
      return number;
    };
    Access offset = number_from(Op::Cast, {trace.zero_point_of(*x)});
    if (is_extreme) {
      begin_with(std::move(pool), trace.type_of(0), command);
      continue_with(Op::Cast, {}, DType::Float32);
    } else {
      const auto taps = static_cast<float>(element_count(extents_of(pool.over)));
      offset = number_from(Op::Mul, {offset, {add_constant(program_, Tensor::of<float>({}, {taps}))}});
      begin_with(std::move(pool), DType::Float32, command);
    }
    continue_with(Op::Sub, {offset}, DType::Float32);
    continue_with(Op::Mul, {trace[*x->scale]}, DType::Float32);
    end_in(command);
    return true;
  }

  bool is_positive_number(ValueId value) const {
    const Tensor& constant = program_.values[value].constant;
    const double number = constant.size() == 1 ? constant.to_vector<double>().front() : 0;
    return number > 0 && std::isfinite(number);
  }

  // A reduction, and functions of its result in turn. The last writes what the original command did.

  void begin_with(Reduce reduce, DType type, const Command& original) {
    result_ = reduce.target;
    reduce.target = next_result(type);
    commands_.push_back({std::move(reduce), original.origin, original.phase});
  }

  void continue_with(Op op, std::vector<Access> operands, DType type) {
    operands.insert(operands.begin(), result_);
    commands_.push_back(
        {Map{op, std::move(operands), next_result(type)}, commands_.back().origin, commands_.back().phase});
  }

  void end_in(const Command& original) {
    for_each_write(commands_.back(), [&](ValueId& written) { written = writes_of(original).front(); });
  }

  Access next_result(DType type) {
    result_.value = add_value(program_, type, program_.values[result_.value].shape, {});
    return result_;
  }

  Program& program_;
  bool packs_weights_;
  std::vector<const Command*> producers_;
  std::vector<bool> is_constant_;
  std::vector<Command> commands_;
  Access result_;
};

}  // namespace

void find_integer_products(Program& program, bool packs_weights) {
  const auto has_bytes = [](const ValueInfo& value) { return is_byte(value.type); };
  if (std::ranges::none_of(program.values, has_bytes)) return;
  program.commands = IntegerRewriter(program, packs_weights).rewritten(program.commands);
  rewrite_with_bodies(program, prune);
  prune(program);
}

}  // namespace regio
