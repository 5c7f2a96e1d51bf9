// What geometry asks of a machine.
#pragma once

#include "core/plan.hpp"

namespace regio {

struct PrepareOptions {
  /// Keeps a copy of each constant factor in the order that the kernels read it. Off, constants stay where they are.
  bool prepack = true;
  /// Hears of each constant of the model that runs no longer read.
  std::function<void(const Tensor&)> release_pages;
};

struct RunHooks {
  /// Asked between steps, until the first variable is written. True ends the run with ErrorKind::Cancelled.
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
};

/// Workers and one arena, which all its plans share. One thread at a time may use it.
class Backend {
 public:
  virtual ~Backend() = default;
  /// Takes over the plan's constants; its steps stay readable.
  virtual std::unique_ptr<PreparedPlan> prepare(std::shared_ptr<Plan> plan, const PrepareOptions& options) = 0;
  /// A backend for another thread, which shares this one's prepacked constants.
  virtual std::unique_ptr<Backend> fork(int threads) const = 0;
  virtual int threads() const = 0;
  /// Such as "avx2".
  virtual std::string instruction_set() const = 0;
  /// The working memory of its kernels, beside the arena.
  virtual int64_t scratch_bytes() const = 0;
};

}  // namespace regio
