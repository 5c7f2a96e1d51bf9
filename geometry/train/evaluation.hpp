#pragma once

#include "geometry/train/examples.hpp"
#include "geometry/train/learner.hpp"
#include "regio/trainer.hpp"

namespace regio {

struct EvaluationSetup {
  Session& session;
  const Objective& objective;
  const ClassNames& classes;
  int64_t batch_size;
  Split split;
};

/// The mean loss and the results by class. `read`, if set, stands in for Examples::read.
Evaluation evaluate_examples(const EvaluationSetup& setup, const Examples& examples, const CancelCheck& cancelled,
                             const std::function<Batch(Positions)>& read = {});

}  // namespace regio
