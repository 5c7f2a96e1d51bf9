// One training step: forward, loss, gradients and update.
#pragma once

#include "geometry/train/feeds.hpp"
#include "geometry/train/micro_batches.hpp"
#include "geometry/train/objective.hpp"
#include "geometry/train/optimizer.hpp"

namespace regio {

/// A batch, and where its gradient starts: at a loss, or at outputs whose gradients the caller gives.
struct Lesson {
  Tensors inputs;
  int64_t rows = 0;
  const Objective* objective = nullptr;
  std::vector<std::string> outputs;  ///< The objective's value, or those outputs.
  std::vector<Tensor> signals;       ///< Targets and their weights, or those gradients.
};
/// Checks the labels, as `make_targets` does.
Lesson make_lesson(const Objective& objective, const Batch& batch, const std::function<std::string(int64_t)>& describe);

struct StepOutcome {
  double loss = 0;
  double gradient_norm = 0;
  bool applied = false;
};

class Learner {
 public:
  /// Binds the weights in `session`, which must outlive it.
  Learner(Session& session, const Recipe& recipe, std::vector<Parameter> parameters);

  const Recipe& recipe() const { return recipe_; }
  const std::vector<Parameter>& parameters() const { return parameters_; }
  const Parameter& parameter(const std::string& name) const;
  int64_t weight_bytes() const;
  /// With the moments, and with the gradients' sums if `sums`.
  int64_t state_bytes(bool sums) const;

  /// `number` counts the updates that were applied, with this one.
  StepOutcome step(const Lesson& lesson, const Split& split, double learning_rate, int64_t number,
                   const CancelCheck& cancelled);
  /// The plan that a step runs on its first micro-batch. Compiling it takes none of its memory.
  const Executable& gradient_plan(const Lesson& lesson, const Split& split);
  /// The plan that updates the weights from the gradients' sums.
  Executable& update_plan(const Lesson& lesson);
  /// Each place on the way from the weights to the lesson's outputs that has no gradient.
  std::vector<std::string> blockers(const Lesson& lesson, const Split& split) const;

 private:
  /// The parameters that the lesson's outputs depend on. As in PyTorch, the others do not even decay.
  std::vector<const Parameter*> reached_by(const Lesson& lesson) const;
  Definition define_gradients(Trace& trace, const Lesson& lesson, bool sums) const;
  Executable& plan_for(const Lesson& lesson, const Feeds& feeds, bool sums);

  Session& session_;
  Recipe recipe_;
  std::vector<Parameter> parameters_;
};

bool is_row_major(const Variable& variable);
/// A variable's elements in row-major order: its own memory where it lies so, else a copy.
Tensor peek(Variable& variable);

}  // namespace regio
