#include "geometry/builder/stored.hpp"

#include "core/convert.hpp"

namespace regio {
namespace {

Index row_major_position(const Program& program, const Access& access) {
  const Shape& shape = program.values[access.value].shape;
  Index position;
  for (size_t axis = 0; axis < shape.size(); ++axis) position = position * shape[axis] + access.at[axis];
  return position.simplified();
}

/// What a cast or a view reads, if it keeps every element in its place.
const Access* reshaped_operand(const Program& program, const Command& command) {
  const Access* source = nullptr;
  const Access* target = nullptr;
  if (const Copy* view = view_of(command)) {
    source = &view->source;
    target = &view->target;
  } else if (const auto* map = command.as<Map>(); map != nullptr && map->op == Op::Cast) {
    source = &map->operands.front();
    target = &map->target;
  } else {
    return nullptr;
  }
  const bool same_size =
      element_count(program.values[source->value].shape) == element_count(program.values[target->value].shape);
  return same_size && row_major_position(program, *source) == row_major_position(program, *target) ? source : nullptr;
}

bool holds_all_of(DType wide, DType narrow) {
  if (wide == DType::Float32) return is_parameter_type(narrow);
  return wide == narrow || (wide == DType::UInt8 && narrow == DType::UInt4) ||
         (wide == DType::Int8 && narrow == DType::Int4);
}

}  // namespace

bool is_code_type(DType type) { return is_four_bit(type) || type == DType::UInt8 || type == DType::Int8; }

bool is_parameter_type(DType type) { return is_code_type(type) || (is_float(type) && type != DType::Float64); }

std::optional<NamedConstant> stored_behind(const Program& program, const CommandBehind& command_behind, ValueId value) {
  const Shape& shape = program.values[value].shape;
  std::vector<DType> passed_types;
  while (program.values[value].role != Role::Constant) {
    const Command* command = command_behind(value);
    const Access* operand = command == nullptr ? nullptr : reshaped_operand(program, *command);
    if (operand == nullptr) return std::nullopt;
    passed_types.push_back(program.values[value].type);
    value = operand->value;
  }
  const ValueInfo& constant = program.values[value];
  const Tensor* tensor = &constant.constant;
  if (constant.weight) {
    const std::optional<Encoding>& encoding = constant.weight->encoding;
    if (!encoding || encoding->is_scaled()) return std::nullopt;
    tensor = &encoding->codes;
  }
  for (const DType type : passed_types) {
    if (!holds_all_of(type, tensor->dtype())) return std::nullopt;
  }
  return NamedConstant{tensor->reshaped(shape), constant.name};
}

}  // namespace regio
