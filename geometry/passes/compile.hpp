// From a program to something that runs.
#pragma once

#include "geometry/builder/builder.hpp"

namespace regio {

/// The switches of the passes change speed and memory, and results only by rounding.
struct CompileOptions {
  bool compose_views = true;
  bool choose_layouts = true;
  bool fuse = true;
  bool fold_constants = true;
  bool narrow = true;
  bool simplify = true;
  bool recompute = true;
  bool winograd = true;
  /// The size of a band of the largest tensor in steps that run band by band; a few fit the cache. 0 forms none.
  int64_t band_bytes = 192 << 10;
  /// Spends memory on constants to save time: folds those that grow (dequantised weights) and prepacks factors.
  /// Off, the model's tensors are read from where they are on every run.
  bool expand_constants = true;
  /// Network::release_pages.
  std::function<void(const Tensor&)> release_pages;
};

struct Assignment {
  Value variable;
  Value value;
};

/// A compiled program. It needs its backend, but not its builder. Memory is taken by the first run, so compiling
/// alone is a dry run.
class Executable {
 public:
  /// Compiles what `outputs` and `assignments` need. Variables change only once every output is known to be computed
  /// from their old contents.
  Executable(const Builder& builder, const Values& outputs, const std::vector<Assignment>& assignments = {},
             const CompileOptions& options = {});
  Executable(Program program, Backend& backend, const CompileOptions& options);

  /// Whether the inputs, in the builder's order, have the types, shapes and assumed contents that it was built for.
  bool accepts(std::span<const Tensor> inputs) const;
  std::vector<Tensor> run(std::span<const Tensor> inputs, const RunHooks& hooks = {});
  /// Writes into the caller's tensors, which must be as `new_outputs` gives them. A steady run allocates nothing.
  void run_into(std::span<const Tensor> inputs, std::span<const Tensor> outputs, const RunHooks& hooks = {});
  std::vector<Tensor> new_outputs() const;
  const std::vector<Builder::Result>& output_kinds() const { return outputs_; }

  const Plan& plan() const { return *plan_; }
  /// Bytes of the constants that runs read, be they pages of the model's file or copies.
  int64_t constant_bytes() const { return constant_bytes_; }

 private:
  Backend* backend_;
  PrepareOptions prepare_options_;
  std::vector<Builder::Result> inputs_;
  std::vector<Builder::Result> outputs_;
  std::map<size_t, Tensor> assumed_inputs_;
  bool single_use_ = false;
  int64_t constant_bytes_ = 0;
  std::shared_ptr<Plan> plan_;
  std::unique_ptr<PreparedPlan> prepared_;
};

/// The outputs of a program without inputs.
std::vector<Tensor> run_once(Program program, Backend& backend, bool choose_layouts = true);

/// The commands that `outputs` and `assignments` need, before any pass. `to_string` prints them.
Program extract(const Builder& builder, const Values& outputs, const std::vector<Assignment>& assignments = {});

}  // namespace regio
