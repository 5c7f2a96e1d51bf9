// Activations wait for the backward pass as bfloat16, where all that reads them there bears the rounding.
//
//   forward:   h = relu(x);  y = sum(h * w)            forward:   h = relu(x);  k = bfloat16(h);  y = sum(h * w)
//   backward:  dw = sum(h * dy)                ->      backward:  g = float32(k);  dw = sum(g * dy)
#include <algorithm>
#include <bit>
#include <map>

#include "geometry/passes/passes.hpp"
#include "geometry/passes/rewrite/editing.hpp"

namespace regio {
namespace {

/// Smaller values are not worth a step that widens them.
constexpr int64_t kFewestRoundedElements = 32 << 10;
/// From one bfloat16 to the next, in the bits of a float32.
constexpr uint32_t kBFloat16Step = 1 << 16;

/// What the backward pass asks of a value, from the least to the most.
enum class Need : uint8_t {
  Roughly,  ///< A small relative error does no harm.
  Sign,     ///< The sign must be exact too, as rounding keeps it.
  Centred,  ///< Something is added to it. That would cancel a large mean, and leave the error.
  Exactly,
};

/// Follows each value through the backward pass, as far as the gradients that it is a factor or a gate of.
class Needs {
 public:
  explicit Needs(const Program& program)
      : program_(program),
        producers_(producers_of(program)),
        needs_(program.values.size()),
        is_gradient_(needs_.size()),
        is_subtracted_(needs_.size()) {
    find_gradients();
    for (const ValueId result : results_of(program)) ask(result, Need::Exactly);
    for (auto command = program.commands.rbegin(); command != program.commands.rend(); ++command) {
      if (command->phase != Phase::Forward) note_reads(*command);
    }
  }

  bool bears_rounding(ValueId value) const {
    return needs_[value] <= Need::Sign || (needs_[value] == Need::Centred && is_centred(value));
  }

  /// The positive constant that a gate compares the value with, as that of ReLU6 does.
  std::optional<float> ceiling_of(ValueId value) const {
    const auto found = ceilings_.find(value);
    return found == ceilings_.end() ? std::nullopt : std::optional(found->second);
  }

 private:
  void find_gradients() {
    for (const Command& command : program_.commands) {
      if (command.phase == Phase::Forward) continue;
      const bool reads_one =
          std::ranges::any_of(reads_of(command), [&](ValueId id) -> bool { return is_gradient_[id]; });
      for (const ValueId id : writes_of(command))
        is_gradient_[id] = reads_one || program_.values[id].layout_like != kNoValue;
    }
  }

  void ask(ValueId value, Need need) { needs_[value] = std::max(needs_[value], need); }

  /// Gradients are rough anyway. What is computed again from kept values passes its readers' needs on.
  Need need_of_result(ValueId result) const {
    if (is_gradient_[result]) return Need::Roughly;
    return ceilings_.contains(result) ? Need::Exactly : needs_[result];
  }

  void note_reads(const Command& command) {
    const Need of_result =
        command.phase == Phase::Backward ? need_of_result(writes_of(command).front()) : Need::Exactly;
    Need need = Need::Exactly;
    if (const auto* map = command.as<Map>()) {
      if (map->op == Op::KeepIfLess) return note_gate(*map, of_result);
      if (map->op == Op::Sub) is_subtracted_[map->operands.back().value] = true;
      if (program_.values[map->target.value].type == DType::Float32) need = need_of_operands(map->op, of_result);
    } else if (const auto* reduce = command.as<Reduce>()) {
      if (of_result == Need::Roughly && takes_rough_factors(*reduce)) need = Need::Roughly;
    } else if (view_of(command) != nullptr) {
      need = of_result;
    }
    for (const ValueId read : reads_of(command)) ask(read, need);
  }

  static Need need_of_operands(Op op, Need of_result) {
    switch (op) {
      case Op::Cast:
      case Op::Neg:
      case Op::Relu:
      case Op::Mul:
      case Op::Div:
      case Op::Select:
        return of_result;
      case Op::Gelu:
      case Op::GeluSlope:
      case Op::Swish:
      case Op::SwishSlope:
        return of_result == Need::Roughly ? Need::Roughly : Need::Exactly;
      case Op::Add:
        return of_result == Need::Roughly ? Need::Centred : Need::Exactly;
      default:
        return Need::Exactly;
    }
  }

  void note_gate(const Map& gate, Need of_result) {
    const ValueId smaller = gate.operands[1].value;
    const ValueId larger = gate.operands[2].value;
    const std::optional<float> ceiling = number_in(program_, larger);
    ask(gate.operands[0].value, of_result);
    ask(larger, number_in(program_, smaller) == 0.0F ? Need::Sign : Need::Exactly);
    const bool is_bfloat16 = ceiling && *ceiling > 0 && std::bit_cast<uint32_t>(*ceiling) % kBFloat16Step == 0;
    const bool is_only_ceiling = is_bfloat16 && ceilings_.emplace(smaller, *ceiling).first->second == *ceiling;
    if (!is_only_ceiling) ask(smaller, Need::Exactly);
  }

  /// The gradient of a softmax is what little is left once a mean is subtracted. So neither that mean takes rough
  /// factors, nor the batch of products that gives the gradient of attention's weights.
  bool takes_rough_factors(const Reduce& reduce) const {
    if (reduce.combine != Combine::Sum || reduce.factors.size() != 2 || is_subtracted_[reduce.target.value])
      return false;
    const auto factors_along = [&](const Loop& loop) {
      return std::ranges::count_if(reduce.factors, [&](const Access& factor) { return uses(factor, loop); });
    };
    const Loops loops = loops_of(reduce.target.at);
    const bool is_batch = std::ranges::count(loops, 2, factors_along) > 0;
    const bool is_of_matrices = std::ranges::count(loops, 1, factors_along) >= 2 && reduce.over.size() == 1;
    return !is_batch || !is_of_matrices;
  }

  /// Whether it is a multiple of something less its mean, as in a layer normalisation.
  bool is_centred(ValueId value) const {
    const Map* map = producers_[value] < 0 ? nullptr : program_.commands[producers_[value]].as<Map>();
    if (map == nullptr) return false;
    if (map->op == Op::Mul || map->op == Op::Div) return is_centred(map->operands.front().value);
    const ValueInfo& mean = program_.values[map->operands.back().value];
    return map->op == Op::Sub && mean.role == Role::Computed &&
           element_count(mean.shape) < element_count(program_.values[value].shape);
  }

  const Program& program_;
  std::vector<int64_t> producers_;
  std::vector<Need> needs_;
  std::vector<bool> is_gradient_;
  std::vector<bool> is_subtracted_;
  std::map<ValueId, float> ceilings_;
};

class KeptValueRounder {
 public:
  explicit KeptValueRounder(Program& program) : program_(program), needs_(program) {}

  void run() {
    if (!choose_values()) return;
    for (Command& command : program_.commands) {
      if (command.phase != Phase::Forward) read_widened(command);
      commands_.push_back(command);
      for (const ValueId written : writes_of(command)) {
        if (const auto kept = rounded_.find(written); kept != rounded_.end()) kept->second = round(written, command);
      }
    }
    program_.commands = std::move(commands_);
  }

 private:
  /// Returns whether that frees more than a widened copy takes.
  bool choose_values() {
    const std::vector<int64_t> producers = producers_of(program_);
    // What follows the last layer is read again at once, so it is no part of the peak. It is also where a gradient that
    // is nearly parallel to a normalised output would cancel against the rounded one.
    int64_t last_layer = 0;
    for (size_t number = 0; number < program_.commands.size(); ++number) {
      if (is_forward_layer(program_.commands[number])) last_layer = static_cast<int64_t>(number);
    }
    // What follows from constants alone is folded unless memory is short, and a budget should not change it.
    std::vector<bool> is_fixed(program_.values.size());
    const auto fixed = [&](ValueId id) { return is_fixed[id] || program_.values[id].role == Role::Constant; };
    for (const Command& command : program_.commands) {
      for (const ValueId written : writes_of(command))
        is_fixed[written] = std::ranges::all_of(reads_of(command), fixed);
      if (command.phase == Phase::Forward) continue;
      for (const ValueId read : reads_of(command)) {
        const int64_t producer = producers[read];
        const bool is_kept =
            producer >= 0 && producer < last_layer && program_.commands[producer].phase == Phase::Forward;
        const bool is_large = program_.values[read].type == DType::Float32 && size_of(read) >= kFewestRoundedElements;
        if (is_kept && is_large && !is_fixed[read] && needs_.bears_rounding(read)) rounded_.emplace(read, kNoValue);
      }
    }
    int64_t total = 0;
    int64_t largest = 0;
    for (const auto& [value, rounded] : rounded_) {
      total += size_of(value);
      largest = std::max(largest, size_of(value));
    }
    return total / 2 > largest;
  }

  int64_t size_of(ValueId value) const { return element_count(program_.values[value].shape); }

  /// A product with a weight or another matrix, unlike the sum of a row's squares.
  static bool is_forward_layer(const Command& command) {
    const auto* reduce = command.as<Reduce>();
    if (command.phase != Phase::Forward || reduce == nullptr || reduce->factors.size() != 2) return false;
    return std::ranges::any_of(loops_of(reduce->target.at), [&](const Loop& loop) {
      return uses(reduce->factors.front(), loop) != uses(reduce->factors.back(), loop);
    });
  }

  ValueId round(ValueId value, const Command& site) {
    if (const std::optional<float> ceiling = needs_.ceiling_of(value)) {
      // What lies below the ceiling must not be rounded up to it.
      const float below = std::bit_cast<float>(std::bit_cast<uint32_t>(*ceiling) - kBFloat16Step);
      const ValueId is_below = append(Op::Less, {value, number(*ceiling)}, DType::Bool, site);
      const ValueId capped = append(Op::Min, {value, number(below)}, DType::Float32, site);
      value = append(Op::Select, {is_below, capped, value}, DType::Float32, site);
    }
    return append(Op::Cast, {value}, DType::BFloat16, site);
  }

  /// Each reader has a widening of its own, which can fuse with it or run in its bands.
  void read_widened(Command& reader) {
    std::map<ValueId, ValueId> widened;
    for_each_read(reader, [&](ValueId& value) {
      if (!rounded_.contains(value)) return;
      if (!widened.contains(value)) widened[value] = append(Op::Cast, {rounded_[value]}, DType::Float32, reader);
      value = widened[value];
    });
  }

  ValueId number(float value) { return add_constant(program_, Tensor::of<float>({}, {value})); }

  /// A function of numbers, and of values that lie in memory as the first does.
  ValueId append(Op op, const std::vector<ValueId>& operands, DType type, const Command& site) {
    const ValueInfo& first = program_.values[operands.front()];
    const Indices at = varying_indices(first.shape);
    Map map{op, {}, {add_value(program_, type, first.shape, first.layout), at}};
    for (const ValueId id : operands) map.operands.push_back({id, program_.values[id].shape.empty() ? Indices() : at});
    commands_.push_back({map, site.origin, site.phase});
    return map.target.value;
  }

  Program& program_;
  Needs needs_;
  std::map<ValueId, ValueId> rounded_;
  std::vector<Command> commands_;
};

}  // namespace

void round_kept_values(Program& program) { KeptValueRounder(program).run(); }

}  // namespace regio
