// Tells parameters from constants, which exporters store alike, by how the nodes use them.
#pragma once

#include "core/ir/program.hpp"
#include "tools/libregio/edit/graph/graph_index.hpp"

namespace regio {

struct WeightUse {
  bool is_parameter = false;
  bool is_bias = false;
  bool is_layer = false;  ///< The weight of a product, a convolution or a recurrent layer.
  bool is_table = false;
  int64_t position = -1;  ///< Of the last node that uses it so, among GraphIndex::nodes.
  std::string reason;
};
using WeightUses = std::map<std::string, WeightUse>;

/// The reason for which a Fourier or mel basis, or a window, is no parameter.
constexpr const char* kSignalFilter = "a fixed signal filter";

/// The role of each stored tensor in a lowered program. This is how the operands of a custom rule get theirs.
using LoweredRoles = std::map<std::string, OperandRole>;
LoweredRoles roles_in_program(const Program& program);

/// One entry for each float initializer, but for those of a scaling, and the scalars of Constant nodes that are no
/// parameters.
WeightUses weight_uses(const Network& network, const GraphIndex& index, const LoweredRoles& lowered);

}  // namespace regio
