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

/// The mean loss and the task's metric. An example whose loss is NaN is an error. `read`, if set, stands in for
/// Examples::read_groups.
Evaluation evaluate_examples(const EvaluationSetup& setup, const Examples& examples, const CancelCheck& cancelled,
                             const ReadExamples& read = {});

}  // namespace regio
