#pragma once

#include "regio/trainer.hpp"
#include "tools/libregio/train/examples.hpp"

namespace regio {

struct EvaluationSetup {
  Session& session;
  const Objective& objective;
  const ClassNames& classes;
  int64_t batch_size;
  MicroBatching micro_batching;
  Probe* probe = nullptr;  ///< That of the session. Without it, texts are not packed.
  const Note* note = nullptr;
};

/// The plan that gives the objective's figures, and then the sum of the losses.
Executable& evaluation_plan(Session& session, const Objective& objective, const Tensors& feeds);

/// Compiles what an evaluation of the batch needs.
void plan_evaluation(Session& session, const Objective& objective, const Minibatch& batch, const MicroBatching& parts);
/// What the metric holds until it has seen all the examples.
int64_t metric_bytes(const Objective& objective, const Examples& examples);

/// The mean loss and the task's metric. An example whose loss is NaN is an error. `read`, if set, stands in for
/// Examples::read_groups.
Evaluation evaluate_examples(const EvaluationSetup& setup, const Examples& examples, const CancelCheck& cancelled,
                             const ReadExamples& read = {});

}  // namespace regio
