// Large weights that are dequantised stay integers in memory.
//
//     w = (cast(codes) - zero) * scale    ->    w is a constant with that encoding
//
// The zero point and the scale may each be missing, be one number, or differ along one axis.
#include <algorithm>
#include <map>

#include "geometry/builder/stored.hpp"
#include "geometry/passes/passes.hpp"
#include "geometry/passes/rewrite/editing.hpp"

namespace regio {
namespace {

/// A value as stored codes, and what has been applied to them.
struct DequantisedCodes {
  NamedConstant codes;
  Axes order;  ///< For each axis of the codes, the value's.
  Tensor zero_points;
  Tensor scales;
  int64_t channel_axis = -1;  ///< Of the value: that along which they differ.
};

Encoding encoding_of(const DequantisedCodes& found) {
  const Tensor& codes = found.codes.tensor;
  if (found.scales.size() == 0 && found.zero_points.size() == 0) return {codes};
  Encoding encoding{codes, found.scales, found.zero_points, codes.size(), 1, codes.size()};
  if (found.channel_axis >= 0) {
    const auto channels =
        codes.shape().begin() + (std::ranges::find(found.order, found.channel_axis) - found.order.begin());
    encoding.columns = element_count({channels, codes.shape().end()});
    encoding.block_columns = encoding.columns / *channels;
    encoding.block_rows = codes.size() / encoding.columns;
  }
  if (const int64_t count = encoding.scales_per_row(); found.scales.size() != count) {
    const float scale = found.scales.size() == 0 ? 1 : found.scales.to_vector<float>().front();
    encoding.scales = Tensor::of({count}, std::vector<float>(count, scale));
  }
  return encoding;
}

class ConstantEncoder {
 public:
  explicit ConstantEncoder(Program& program) : program_(program), producers_(producers_of(program)) {}

  void run() {
    for (const Command& command : program_.commands) {
      const auto* map = command.as<Map>();
      if (map == nullptr || !is_candidate(*map)) continue;
      if (auto found = map->op == Op::Cast ? codes_of(map->operands.front().value) : with_parameter(*map))
        found_.emplace(map->target.value, std::move(*found));
    }
    if (found_.empty()) return;
    for (const auto& [value, found] : found_) {
      const Indices at = varying_indices(program_.values[value].shape);
      Access source{add_value(program_, DType::Float32, found.codes.tensor.shape(), {})};
      for (const int64_t axis : found.order) source.at.push_back(at[axis]);
      ValueInfo& constant = program_.values[source.value];
      constant.role = Role::Constant;
      constant.name = found.codes.name;
      constant.weight = encoded_weight(encoding_of(found));
      program_.commands[producers_[value]].body = Raster{{Copy{source, Access{value, at}}}, false, true};
    }
    prune(program_);
  }

 private:
  /// A large float result that follows its first operand element by element.
  bool is_candidate(const Map& map) const {
    const ValueInfo& result = program_.values[map.target.value];
    const Access& operand = map.operands.front();
    const bool is_large = element_count(result.shape) * int64_t{sizeof(float)} > WeightStore::kSmallCopyBytes;
    return result.type == DType::Float32 && is_large && operand.at == map.target.at &&
           program_.values[operand.value].shape == result.shape;
  }

  const Command* command_behind(ValueId value) const {
    return producers_[value] < 0 ? nullptr : &program_.commands[producers_[value]];
  }

  std::optional<NamedConstant> stored(ValueId value) const {
    return stored_behind(
        program_, [this](ValueId each) { return command_behind(each); }, value);
  }

  /// Stored integers, or a transpose of them.
  std::optional<DequantisedCodes> codes_of(ValueId value) const {
    Axes order = iota(std::ssize(program_.values[value].shape));
    std::optional<NamedConstant> codes = stored(value);
    const Command* command = command_behind(value);
    if (const Copy* view = codes || command == nullptr ? nullptr : view_of(*command)) {
      const Indices& from = view->source.at;
      const Indices& to = view->target.at;
      if (!std::is_permutation(from.begin(), from.end(), to.begin(), to.end())) return std::nullopt;
      for (size_t axis = 0; axis < from.size(); ++axis) order[axis] = std::ranges::find(to, from[axis]) - to.begin();
      codes = stored(view->source.value);
    }
    if (!codes || !is_code_type(codes->tensor.dtype())) return std::nullopt;
    if (codes->tensor.size() != element_count(program_.values[value].shape)) return std::nullopt;
    return DequantisedCodes{std::move(*codes), std::move(order)};
  }

  /// Codes that were found before, less a zero point or times a scale.
  std::optional<DequantisedCodes> with_parameter(const Map& map) const {
    const auto earlier = found_.find(map.operands.front().value);
    if (earlier == found_.end() || earlier->second.scales.size() != 0) return std::nullopt;
    DequantisedCodes found = earlier->second;
    const bool centres = map.op == Op::Sub && found.zero_points.size() == 0;
    if (!centres && map.op != Op::Mul) return std::nullopt;
    const std::optional<NamedConstant> parameter = stored(map.operands.back().value);
    if (!parameter || !is_parameter_type(parameter->tensor.dtype())) return std::nullopt;
    if (parameter->tensor.size() != 1) {
      const int64_t axis = channel_axis_of(map, parameter->tensor.size());
      if (axis < 0 || (found.channel_axis >= 0 && found.channel_axis != axis)) return std::nullopt;
      found.channel_axis = axis;
    }
    (centres ? found.zero_points : found.scales) = parameter->tensor;
    return found;
  }

  /// The axis of the result that has an entry for each of the `count` elements of the last operand, or -1.
  static int64_t channel_axis_of(const Map& map, int64_t count) {
    const Indices& at = map.operands.back().at;
    const Loops loops = loops_of(at);
    if (loops.size() != 1 || loops.front().extent != count || std::ranges::count(at, Index(loops.front())) != 1)
      return -1;
    const auto axis = std::ranges::find(map.target.at, Index(loops.front()));
    return axis == map.target.at.end() ? -1 : axis - map.target.at.begin();
  }

  Program& program_;
  std::vector<int64_t> producers_;
  std::map<ValueId, DequantisedCodes> found_;
};

}  // namespace

void encode_constants(Program& program) { ConstantEncoder(program).run(); }

}  // namespace regio
