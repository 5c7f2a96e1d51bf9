// Finding the tensor of the model that a value merely restates.
#pragma once

#include "core/ir/program.hpp"

namespace regio {

/// The command that writes a value, or null.
using CommandBehind = std::function<const Command*(ValueId)>;

struct NamedConstant {
  Tensor tensor;  ///< In the value's shape, and in the type in which it is stored.
  std::string name;
};

/// The constant that has the value's numbers in the same order, behind reshapes and casts that widen.
std::optional<NamedConstant> stored_behind(const Program& program, const CommandBehind& command_behind, ValueId value);

/// Whether an Encoding's codes may be integers of this type.
bool is_code_type(DType type);
/// Whether its scales and zero points may have this type. Float32 holds all numbers of such a type.
bool is_parameter_type(DType type);

}  // namespace regio
