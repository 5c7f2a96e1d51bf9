#pragma once

#include "regio/model.hpp"

namespace regio {

struct RunOptions {
  int threads = 0;           ///< 0 takes one for each processor.
  int64_t cached_plans = 8;  ///< Plans are made for each set of input shapes; the least recently used one goes first.
  /// Makes a file that was exported for training act as in PyTorch's eval(): Dropout is off, and BatchNormalization
  /// uses its stored statistics.
  bool eval_mode = false;
  /// Bounds the peak resident memory of the whole process; 0 for no bound. A run that would pass it throws
  /// ErrorKind::Limit, which names the least that would do.
  int64_t memory_budget_bytes = 0;
  Precision precision = Precision::Float32;
};

/// One command of a plan, and its mean time.
struct CommandProfile {
  std::string origin;   ///< The node that it comes from.
  std::string summary;  ///< Such as "sum 56x56x64 over 3x3x64 + add relu".
  double seconds = 0;
  int64_t flops = 0;
  int64_t traffic_bytes = 0;
  std::string runner;  ///< What computes it, such as "gemm float32". Those that begin with "scalar" are slow.
};

/// Runs a model. One thread at a time may use a runner; the runners of one model share its weights.
///
/// Inputs go by name, except that a lone tensor serves a lone input under any name. Numbers convert to the input's
/// type where no more than float precision is lost. A cancelled call throws ErrorKind::Cancelled.
class REGIO_API Runner {
 public:
  /// Throws ErrorKind::Unsupported, listing every operator of the model that regio lacks, unless some output needs
  /// none of them. Then only a call that asks for the others fails.
  explicit Runner(const Model& model, const RunOptions& options = {});
  Runner(Runner&&) noexcept;
  Runner& operator=(Runner&&) noexcept;
  ~Runner();

  /// Every output, in the type that the model declares.
  Tensors run(const Tensors& inputs, const CancelCheck& cancelled = {});
  /// The type and shape of each output for these inputs.
  std::vector<TensorSpec> output_specs(const Tensors& inputs, const CancelCheck& cancelled = {});
  /// Writes the outputs that `outputs` names into its tensors, which must be as `output_specs` says.
  void run_into(const Tensors& inputs, const Tensors& outputs, const CancelCheck& cancelled = {});

  /// The gradient of every float input, and of the float initializers in whose name the regular expression `weights`
  /// finds a match (none if it is empty). `output_gradients` holds the gradient that arrives at one or more outputs.
  Tensors gradients(const Tensors& inputs, const Tensors& output_gradients, const std::string& weights = "",
                    const CancelCheck& cancelled = {});

  /// Warms up, then times each command over `repeats` runs.
  std::vector<CommandProfile> profile(const Tensors& inputs, int repeats = 10);

  int threads() const;
  /// Such as "avx2".
  std::string instruction_set() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace regio
