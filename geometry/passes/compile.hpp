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
  Precision precision = Precision::Float32;
  /// In place of Target::band_bytes. 0 forms no bands.
  std::optional<int64_t> band_bytes;
  /// Where the plan borrows the copies of its constants. It also says which copies are worth their memory.
  WeightStore weights;
  /// If the arena would be larger, parts of the forward pass run again in the backward pass, which costs at most one
  /// more forward pass. Where the target is out of reach, the plan has the smallest arena that was found.
  std::optional<int64_t> arena_target_bytes;
  /// Sees the program after each pass that rewrites it.
  std::function<void(std::string_view pass, const Program&)> after_pass;
};

struct Assignment {
  Value variable;
  Value value;
};

class Assumptions;

/// A compiled program. It needs its backend, but not its builder. Memory is taken by the first run, so compiling
/// alone is a dry run.
class Executable {
 public:
  /// Compiles what `outputs` and `assignments` need. Variables change only once every output is known to be computed
  /// from their old contents.
  Executable(const Builder& builder, const Values& outputs, const std::vector<Assignment>& assignments = {},
             const CompileOptions& options = {});
  Executable(Program program, Backend& backend, const CompileOptions& options);

  /// Whether the inputs, in the builder's order, have the types and shapes that it was built for, and lead to the
  /// same branches and inner shapes.
  bool accepts(std::span<const Tensor> inputs) const;
  std::vector<Tensor> run(std::span<const Tensor> inputs, const RunHooks& hooks = {});
  /// Writes into the caller's tensors, which must be as `new_outputs` gives them. A steady run allocates nothing.
  void run_into(std::span<const Tensor> inputs, std::span<const Tensor> outputs, const RunHooks& hooks = {});
  std::vector<Tensor> new_outputs() const;
  const std::vector<Builder::Result>& output_kinds() const { return outputs_; }

  const Plan& plan() const { return *plan_; }
  /// Borrows the plan's constants now, as the first run would, and prepares what `accepts` may run.
  void prepare();
  /// What runs each step of the plan, which this prepares.
  std::vector<std::string> runner_names();

 private:
  Backend* backend_;
  WeightStore weights_;
  std::vector<Builder::Result> inputs_;
  std::vector<Builder::Result> outputs_;
  std::shared_ptr<Assumptions> assumptions_;  ///< Null where it holds for any data.
  std::shared_ptr<Plan> plan_;
  std::unique_ptr<PreparedPlan> prepared_;
};

/// The outputs of a program without inputs.
std::vector<Tensor> run_once(Program program, Backend& backend, bool choose_layouts = true,
                             const WeightStore& weights = {});

/// The commands that `outputs` and `assignments` need, before any pass. `to_string` prints them.
Program extract(const Builder& builder, const Values& outputs, const std::vector<Assignment>& assignments = {});

/// The program as the named pass leaves it. An unknown name is refused with the list of passes.
Program program_after(std::string_view pass, Program program, Backend& backend, const CompileOptions& options = {});

}  // namespace regio
