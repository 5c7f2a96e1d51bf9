#pragma once

#include "geometry/passes/compile.hpp"

namespace regio {

/// What a program was built on: the branches that were taken, and the data that gave shapes.
class Assumptions {
 public:
  Assumptions(const Builder& builder, CompileOptions options);

  /// Whether they hold for these inputs and the variables as they are now. For other data than the samples, that takes
  /// a run of the commands that lead to them.
  bool hold_for(std::span<const Tensor> inputs);
  /// Makes the plan for those commands now, and not on first need.
  Executable& prepare();

 private:
  Backend& backend_;
  CompileOptions options_;
  std::map<size_t, Tensor> samples_;
  bool reads_variables_;
  std::vector<Tensor> expected_;
  Program program_;  ///< Until it is first needed.
  std::optional<Executable> check_;
};

}  // namespace regio
