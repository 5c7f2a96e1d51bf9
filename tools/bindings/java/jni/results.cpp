#include "results.hpp"

namespace regio::java {

Ref to_java(const regio_tensor& description) {
  const Ref shape = description.rank < 0 ? nullptr : to_java(std::span(description.shape, description.rank));
  return make("regio/TensorSpec", "(Ljava/lang/String;I[J)V", to_java(description.name).get(), description.type,
              shape.get());
}

Ref to_java(std::span<const regio_tensor> descriptions) {
  return object_array("regio/TensorSpec", descriptions.size(), [&](size_t k) { return to_java(descriptions[k]); });
}

Ref to_java(std::span<const char* const> texts) {
  return object_array("java/lang/String", texts.size(), [&](size_t k) { return to_java(texts[k]); });
}

Ref to_java(std::span<const regio_entry> entries) {
  std::vector<const char*> texts;
  for (const regio_entry& entry : entries) texts.insert(texts.end(), {entry.key, entry.value});
  return to_java(texts);
}

Ref to_java(const regio_step_report& report) {
  return make("regio/StepReport", "(JJJDDDDZ)V", report.step, report.total_steps, report.epoch, report.loss,
              report.learning_rate, report.gradient_norm, report.step_ms, report.skipped != 0);
}

Ref to_java(const regio_evaluation& evaluation) {
  constexpr const char* kClassResult = "regio/Evaluation$ClassResult";
  const Ref classes = object_array(kClassResult, evaluation.class_count, [&](size_t k) {
    const regio_class_result& one = evaluation.classes[k];
    return make(kClassResult, "(Ljava/lang/String;JJJ)V", to_java(one.name).get(), one.labelled, one.predicted,
                one.correct);
  });
  return make("regio/Evaluation", "(JDDDDDDD[Lregio/Evaluation$ClassResult;)V", evaluation.examples, evaluation.loss,
              evaluation.accuracy, evaluation.iou, evaluation.rmse, evaluation.mae, evaluation.guess_accuracy,
              evaluation.guess_rmse, classes.get());
}

Ref to_java(const regio_inspection& inspection) {
  std::vector<regio_tensor> trained;
  for (const regio_weight_choice& choice : std::span(inspection.weights, inspection.weight_count)) {
    if (choice.trains != 0) trained.push_back(choice.weight);
  }
  return make("regio/Inspection",
              "(JJJJ[Lregio/TensorSpec;[Ljava/lang/String;[Ljava/lang/String;[Ljava/lang/String;Ljava/lang/String;)V",
              inspection.forward_flops, inspection.step_flops, inspection.peak_bytes, inspection.micro_batch,
              to_java(trained).get(), to_java(std::span(inspection.run_blockers, inspection.run_blocker_count)).get(),
              to_java(std::span(inspection.train_blockers, inspection.train_blocker_count)).get(),
              to_java(std::span(inspection.notes, inspection.note_count)).get(), to_java(inspection.recipe).get());
}

}  // namespace regio::java
