// What geometry asks of a machine.
#pragma once

#include "core/ir/plan.hpp"

namespace regio {

/// What the passes know of the machine. The number of threads is no part of it, so it changes no plan.
struct Target {
  int64_t fewest_lanes = 0;    ///< A shorter loop wastes most of a vector.
  int64_t longest_row = 0;     ///< Of a tile, in elements. A few tiles fit the nearest cache.
  int64_t band_bytes = 0;      ///< Of the largest tensor in steps that run band by band. A few fit a core's own cache.
  double move_cost = 0;        ///< Moving a float through memory takes as long as this many multiply-adds.
  double rounded_speed = 1;    ///< Of a kernel with rounded factors, over one with floats. 1 if there is none.
  bool rounds_finely = false;  ///< To some 12 bits, as int16 does, and not to the 8 of bfloat16.
};

struct RunHooks {
  /// Asked between steps, and now and then within a scan, until the first variable is written. True ends the run with
  /// ErrorKind::Cancelled.
  std::function<bool()> cancelled;
  /// If set, each step's seconds are added to its entry.
  std::vector<double>* step_seconds = nullptr;
};

/// A plan that is ready to run. It must not outlive its backend.
class PreparedPlan {
 public:
  virtual ~PreparedPlan() = default;
  /// Inputs and outputs are row-major, of the plan's types and shapes, and do not overlap.
  virtual void run(std::span<const Tensor> inputs, std::span<const Tensor> outputs, const RunHooks& hooks) = 0;
  /// What runs each step, such as "gemm int16".
  virtual std::vector<std::string> runner_names() const = 0;
};

/// Workers and one arena, which all its plans share. One thread at a time may use it.
class Backend {
 public:
  virtual ~Backend() = default;
  /// Borrows the plan's constants from `weights`, in the forms that its kernels read. The steps stay readable.
  virtual std::unique_ptr<PreparedPlan> prepare(std::shared_ptr<Plan> plan, const WeightStore& weights) = 0;
  /// Another backend of this kind, with workers and an arena of its own.
  virtual std::unique_ptr<Backend> fork(int threads) const = 0;
  virtual int threads() const = 0;
  virtual Target target() const = 0;
  /// Such as "avx2".
  virtual std::string instruction_set() const = 0;
  /// Later runs use so many of the threads, at least one. That changes no result.
  virtual void use_threads(int64_t count) = 0;
  /// The working memory of each thread's kernels, beside the arena.
  virtual int64_t scratch_bytes() const = 0;
  /// Gives that and the arena back to the system, until the next run.
  virtual void release_memory() = 0;
};

}  // namespace regio
