#include "results.hpp"

#include <algorithm>

namespace regio::java {
namespace {

/// A Tensor with the same elements.
Ref copied_tensor(const regio_tensor& tensor) {
  Ref copy = convert("zerosLike", "(Lregio/TensorSpec;)Lregio/Tensor;", to_java(tensor).get());
  const std::span bytes = memory_of(field(copy.get(), "buffer", "Ljava/nio/ByteBuffer;").get());
  std::copy_n(static_cast<const std::byte*>(tensor.data), bytes.size(), bytes.begin());
  return copy;
}

}  // namespace

Ref to_java(const regio_tensor& description) {
  const Ref shape = description.rank < 0 ? nullptr : to_java(std::span(description.shape, description.rank));
  return make("regio/TensorSpec", "(Ljava/lang/String;I[J)V", to_java(description.name).get(), description.type,
              shape.get());
}

Ref to_java(std::span<const regio_tensor> descriptions) {
  return object_array("regio/TensorSpec", descriptions.size(), [&](size_t k) { return to_java(descriptions[k]); });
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
    return make(kClassResult, "(Ljava/lang/String;JJJD)V", to_java(one.name).get(), one.labelled, one.predicted,
                one.correct, evaluation.class_ap50[k]);
  });
  return make("regio/Evaluation", "(JDDDDDDDDDDD[Lregio/Evaluation$ClassResult;)V", evaluation.examples,
              evaluation.loss, evaluation.accuracy, evaluation.iou, evaluation.rmse, evaluation.mae,
              evaluation.guess_accuracy, evaluation.guess_rmse, evaluation.wer, evaluation.map50, evaluation.map,
              evaluation.recall, classes.get());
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

Ref to_java(const regio_fit_result& result) {
  const Ref before = result.before == nullptr ? nullptr : to_java(*result.before);
  const Ref after = result.after == nullptr ? nullptr : to_java(*result.after);
  return make("regio/FitResult", "(JJJJLjava/lang/String;Lregio/Evaluation;Lregio/Evaluation;[J)V", result.end,
              result.steps, result.skipped_steps, result.kept_step, to_java(result.summary).get(), before.get(),
              after.get(), to_java(std::span(result.validation_rows, result.validation_row_count)).get());
}

Ref to_java(const regio_generated& generated) {
  return make("regio/Answer", "(Ljava/lang/String;J[J)V", to_java(generated.text).get(), generated.ending,
              to_java(std::span(generated.tokens, generated.token_count)).get());
}

Ref to_java(const regio_prediction& prediction, int64_t row, const char* example) {
  std::vector<int64_t> indices;
  std::vector<const char*> names;
  std::vector<double> probabilities;
  std::vector<double> edges;
  const auto add = [&](const auto& guess) {
    indices.push_back(guess.index);
    names.push_back(guess.name);
    probabilities.push_back(guess.probability);
  };
  std::ranges::for_each(std::span(prediction.classes, prediction.class_count), add);
  for (const regio_box& box : std::span(prediction.boxes, prediction.box_count)) {
    add(box);
    edges.insert(edges.end(), std::begin(box.edges), std::end(box.edges));
  }
  const bool gives_values = prediction.class_count == 0 && prediction.boxes == nullptr && prediction.text == nullptr;
  const Ref values = gives_values ? copied_tensor(prediction.values) : nullptr;
  const Ref given_edges = prediction.boxes == nullptr ? nullptr : to_java(edges);
  return make("regio/Prediction", "(JLjava/lang/String;[J[Ljava/lang/String;[D[DLjava/lang/String;Lregio/Tensor;)V",
              row, to_java(example).get(), to_java(indices).get(), to_java(names).get(), to_java(probabilities).get(),
              given_edges.get(), to_java(prediction.text).get(), values.get());
}

}  // namespace regio::java
