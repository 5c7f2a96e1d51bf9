#pragma once

#include "regio/dataset.hpp"
#include "regio/train_options.hpp"

namespace regio {

/// A float initializer, or a weight that training would add, and whether it trains.
struct WeightChoice {
  std::string name;
  DType type = DType::Float32;
  Shape shape;
  bool trains = false;
  std::string reason;  ///< Such as "weight of Conv" or "a mask".
  int64_t uses = 0;    ///< Above 1, several nodes share it.
};

struct InspectOptions {
  /// Gives the input shapes, labels and classes. Without it they come from `inputs`, or else from the model, with
  /// TrainOptions::batch_size examples and a guess for other dynamic extents.
  Dataset* data = nullptr;
  Tensors inputs;
  bool lowered = false;           ///< Fills Inspection::lowered.
  std::string after_pass = {};    ///< With `lowered`: the commands as this pass leaves them, such as "layout".
  Dataset* validation = nullptr;  ///< As for Trainer::fit. The stages depend on it.
};

struct Inspection {
  std::vector<TensorSpec> inputs;  ///< With the shapes that the figures are for.
  std::vector<WeightChoice> weights;
  std::vector<std::string> run_blockers;    ///< One line for each; the figures are then 0.
  std::vector<std::string> train_blockers;  ///< Likewise, but `forward_flops` holds.
  std::vector<std::string> notes;           ///< As Trainer::notes.
  int64_t forward_flops = 0;                ///< For one batch.
  int64_t step_flops = 0;                   ///< Forward, backward and update.
  int64_t peak_bytes = 0;                   ///< The resident memory that this process would reach in training.
  int64_t micro_batch = 0;                  ///< The examples that would be computed at once.
  /// The primitive commands of the forward and backward pass: to the trained weights or, with none, to the inputs.
  std::string lowered;
  std::string recipe;  ///< Every decision of the run, as JSON.
};

/// A dry run of training. What blocks it is listed, not thrown.
REGIO_API Inspection inspect(const Model& model, const TrainOptions& options = {}, const InspectOptions& what = {});

}  // namespace regio
