// The tail of an output is what follows the last layers. It is run on made-up results of these: probabilities stay
// between 0 and 1 however wild those are, and a distribution adds up to 1 as well.
#include "tools/libregio/recipe/probe/output_meaning.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/text.hpp"
#include "geometry/builder/slice.hpp"
#include "tools/libregio/recipe/probe/axis_trace.hpp"
#include "tools/libregio/session/feeds.hpp"
#include "tools/libregio/session/random.hpp"

namespace regio {
namespace {

using OutputKind = OutputMeaning::Kind;

/// Allows for a clamp that keeps probabilities away from 0 and 1, and for their 8-bit range.
constexpr double kProbabilitySlack = 0.02;

/// The made-up results are `offset` plus noise up to `spread`. The large ones outweigh an integer layer's small scale.
constexpr struct {
  float spread;
  float offset;
} kTailTrials[] = {{2, 0}, {60, 0}, {1e7, 0}, {0, 1e7}, {0, -1e7}};

class OutputTail {
 public:
  explicit OutputTail(Value output) : builder_(output.builder()) {
    const std::vector<bool> weights = weight_values(builder_.program());
    const auto is_cut = [&](ValueId value) {
      const Command* command = builder_.command_behind(value);
      if (command == nullptr || builder_.is_constant({&builder_, value})) return false;
      const bool is_primitive = command->as<Map>() || command->as<Raster>() || command->as<Reduce>();
      return !is_primitive || multiplies_by_weight(*command, weights);
    };
    slice_ = slice_of(builder_, {output.id()}, is_cut);
    slice_.program.outputs = slice_.roots;
    for (Command& command : slice_.program.commands) {
      Map* map = command.as<Map>();
      if (map != nullptr && map->op == Op::Round) map->op = Op::Cast;  // rounded probabilities do not add up
    }
  }

  /// Without an exponential, an output between 0 and 1 is a clipped number, such as a pixel.
  bool has_exponential() const {
    return std::ranges::any_of(slice_.program.commands, [](const Command& command) {
      const Map* map = command.as<Map>();
      return map != nullptr && (map->op == Op::Exp || map->op == Op::Sigmoid || map->op == Op::Tanh);
    });
  }

  Tensor run(float spread, float offset) {
    Program program = slice_.program;
    // A residual stream has a leaf for each layer, so they are shifted views of one tensor of noise.
    constexpr int64_t kShift = 16;
    int64_t largest = 0;
    for (const auto& [original, id] : slice_.leaves) {
      if (is_made_up(original)) largest = std::max(largest, element_count(program.values[id].shape));
    }
    const Tensor noise(DType::Float32, {largest + kShift * std::ssize(slice_.leaves)});
    random_.fill(noise.values<float>(), spread);
    for (float& element : noise.values<float>()) element += offset;
    int64_t first = 0;
    for (const auto& [original, id] : slice_.leaves) {
      ValueInfo& leaf = program.values[id];
      const Value value(&builder_, original);
      if (builder_.is_constant(value)) continue;
      Tensor contents;
      if (is_made_up(original)) {
        contents = noise.rows(first, first + element_count(leaf.shape)).reshaped(leaf.shape);
        first += kShift;
      } else {
        contents = builder_.producer(original) >= 0 ? Tensor(leaf.type, leaf.shape) : builder_.evaluate(value);
      }
      leaf = {.type = leaf.type, .shape = leaf.shape, .role = Role::Constant, .constant = contents.cast(leaf.type)};
    }
    program.inputs.clear();
    return run_once(std::move(program), builder_.backend())[0].cast(DType::Float32);
  }

 private:
  bool is_made_up(ValueId leaf) const {
    const ValueInfo& info = builder_.program().values[leaf];
    return is_float(info.type) && info.role != Role::Variable && !builder_.is_constant({&builder_, leaf});
  }

  Builder& builder_;
  ProgramSlice slice_;
  Random random_{0, Draw::Head};
};

/// Whether the trials so far added up to 1 along an axis.
class UnitSums {
 public:
  /// A sum that is NaN or 0 says nothing: a softmax that does not subtract its maximum gives those on wild scores.
  void observe(const Tensor& output, int64_t axis, bool of_logarithms) {
    if (refuted_) return;
    const Shape& shape = output.shape();
    const int64_t inner = element_count(Shape(shape.begin() + axis + 1, shape.end()));
    const std::span<const float> values = output.values<float>();
    for (int64_t line = 0; line < output.size() / shape[axis] && !refuted_; ++line) {
      double total = 0;
      for (int64_t k = 0; k < shape[axis]; ++k) {
        const double value = values[(line / inner * shape[axis] + k) * inner + line % inner];
        total += of_logarithms ? std::exp(value) : value;
      }
      if (std::isnan(total) || total == 0) continue;
      seen_ = true;
      refuted_ = std::abs(total - 1) > kProbabilitySlack;
    }
  }
  bool hold() const { return seen_ && !refuted_; }

 private:
  bool seen_ = false;
  bool refuted_ = false;
};

void read_kind(Value output, OutputMeaning& meaning) {
  OutputTail tail(output);
  if (!tail.has_exponential()) return;
  const auto is_outside = [](float value) { return value < -1e-5 || value > 1 + 1e-3; };
  bool bounded = true;
  std::vector<UnitSums> sums(output.rank());
  std::vector<UnitSums> exponential_sums(output.rank());
  for (const auto& trial : kTailTrials) {
    const Tensor result = tail.run(trial.spread, trial.offset);
    bounded &= std::ranges::none_of(result.values<float>(), is_outside);
    for (int64_t axis = 0; axis < output.rank(); ++axis) {
      if (output.extent(axis) < 2 || trial.spread == 0) continue;
      sums[axis].observe(result, axis, false);
      if (&trial == kTailTrials) exponential_sums[axis].observe(result, axis, true);
    }
  }
  if (bounded) meaning.kind = OutputKind::Probabilities;
  for (int64_t axis = 0; axis < output.rank(); ++axis) {
    if (!(bounded ? sums : exponential_sums)[axis].hold()) continue;
    meaning.class_axis = axis;
    if (bounded) meaning.kind = OutputKind::Distribution;
  }
}

void find_batch_axis(Value output, Value input, int64_t input_axis, OutputMeaning& meaning) {
  const int64_t rows = input.extent(input_axis);
  if (const auto part = follow_axis(output.builder().program(), input.id(), input_axis, output.id())) {
    meaning.batch_axis = part->axis;
    meaning.interleaves = part->step * rows < output.extent(part->axis);
    return;
  }
  // The trail may end, as at a sort. Still, only an axis of the batch's length can be the batch's.
  for (int64_t axis = output.rank() - 1; axis >= 0 && rows > 1; --axis) {
    if (output.extent(axis) == rows && axis != meaning.class_axis) meaning.batch_axis = axis;
  }
}

/// Whether `value` is, up to a view or an added constant, a sum or one divided by a sum.
bool is_total(Value value) {
  const Command* command = value.builder().command_behind(value.id());
  if (command == nullptr) return false;
  if (const Copy* view = view_of(*command)) return is_total({&value.builder(), view->source.value});
  if (const Map* map = command->as<Map>()) {
    if (map->op == Op::Add && value.builder().is_constant({&value.builder(), map->operands[1].value})) {
      return is_total({&value.builder(), map->operands[0].value});
    }
    const bool inverts = map->op == Op::Div && value.builder().is_constant({&value.builder(), map->operands[0].value});
    return inverts && is_total({&value.builder(), map->operands[1].value});
  }
  return command->as<Reduce>() != nullptr && command->as<Reduce>()->combine == Combine::Sum;
}

/// The operand of the sigmoid or the exponential that gives `value`, moved as `value` was moved after it. Dividing by a
/// total shifts the logits of a distribution alike, which changes nothing. Empty where there is no such operand.
Value own_logits(Value value, OutputKind kind, int depth = 0) {
  constexpr int kDeepest = 64;
  Builder& builder = value.builder();
  if (builder.producer(value.id()) < 0 || depth > kDeepest) return {};
  Command command = *builder.command_behind(value.id());
  const auto behind = [&](ValueId id) { return own_logits({&builder, id}, kind, depth + 1); };
  if (const Map* map = command.as<Map>()) {
    const Value first(&builder, map->operands[0].value);
    if (first.shape() != value.shape() || map->operands[0].at != map->target.at) return {};
    const bool distribution = kind == OutputKind::Distribution;
    if (map->op == (distribution ? Op::Exp : Op::Sigmoid)) return first;
    const bool scales = map->op == Op::Mul || map->op == Op::Div;
    const bool normalises = distribution && scales && is_total({&builder, map->operands[1].value});
    return normalises || (map->op == Op::Cast && is_float(first.dtype())) ? behind(first.id()) : Value();
  }
  Raster* raster = command.as<Raster>();
  if (raster == nullptr || raster->starts_at_zero || (kind == OutputKind::Distribution && raster->copies.size() > 1)) {
    return {};
  }
  for (Copy& copy : raster->copies) {
    const Value source = copy.combine == Combine::Assign ? behind(copy.source.value) : Value();
    if (!source) return {};
    copy.source.value = cast(source, value.dtype()).id();
  }
  return builder.emit(std::move(command), {{value.dtype(), value.shape()}}).front();
}

}  // namespace

Axes OutputMeaning::batch_first() const {
  if (interleaves) {
    fail(ErrorKind::Unsupported,
         "output \"{}\" interleaves the examples along its axis {}; train with a batch of 1, or export it with an axis "
         "for the batch",
         value, batch_axis);
  }
  Axes order = iota(std::ssize(shape));
  if (batch_axis > 0) std::rotate(order.begin(), order.begin() + batch_axis, order.begin() + batch_axis + 1);
  return order;
}

Axes OutputMeaning::sequence_order() const {
  Axes order = batch_first();
  if (class_axis == order[1]) std::swap(order[1], order[2]);
  return order;
}

OutputMeaning meaning_of(Value output, const Trace& trace) {
  OutputMeaning meaning{.shape = output.shape()};
  if (!is_float(output.dtype()) || output.size() == 0) return meaning;
  if (const auto features = follow_features(trace.builder.program(), output.id())) meaning.class_axis = features->axis;
  read_kind(output, meaning);
  for (const Port* port : required_inputs(trace.shared.graph())) {
    const Value input = trace.bindings.at(port->name);
    const std::optional<int64_t> axis = trace.shared.batch_layout().axis_of(port->name, input.rank());
    if (!axis) continue;
    find_batch_axis(output, input, *axis, meaning);
    break;
  }
  return meaning;
}

Value logits_of(Value output, OutputKind kind) {
  if (kind == OutputKind::Scores) return output;
  if (const Value logits = own_logits(output, kind)) return logits;
  constexpr double kLeastProbability = 1e-30;  // its reciprocal, the gradient, is still finite
  const Value logarithm = log(maximum(output, kLeastProbability));
  return kind == OutputKind::Distribution ? logarithm : logarithm - log(maximum(1 - output, kLeastProbability));
}

}  // namespace regio
