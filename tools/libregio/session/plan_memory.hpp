// What a plan takes, counted from the plan alone.
#pragma once

#include <set>

#include "geometry/passes/compile.hpp"
#include "schema/onnx/onnx_reader.hpp"

namespace regio {

/// Touching a page of a file may map the whole aligned block of this size around it, but no more.
constexpr int64_t kBlockBytes = 2 << 20;

struct PlanMemory {
  /// The copies of weights that preparing it will borrow. Plans share those of one name.
  std::map<std::string, int64_t> copy_bytes;
  int64_t mapped_bytes = 0;  ///< The pages of the model's files that a run reads.
  /// Those at a time, if the files are released between steps, as they can be until the first variable is written.
  int64_t mapped_at_once_bytes = 0;
  int64_t arena_bytes = 0;
  int64_t input_bytes = 0;
  int64_t output_bytes = 0;
  int64_t worker_bytes = 0;  ///< What each thread but the first adds to the arena.
  int64_t heap_bytes = 0;    ///< A bound on the plan itself, and its runners.
  std::set<const Variable*> variables;
};

/// Until a plan is `prepared`, the figures are the same in every process. From then on they go by what its kernels
/// read, and by where the files are mapped.
PlanMemory memory_of(const Executable& executable, bool prepared, const WeightStore& weights, const OnnxSource& source);

/// The variables that a plan only looks rows up in, each with about what the pages under those rows take.
std::map<const Variable*, int64_t> looked_up_bytes(const Plan& plan);

}  // namespace regio
