// What other C functions share with those of the trainer.
#pragma once

#include "tools/libregio/c/boundary.hpp"

namespace regio::capi {

/// An evaluation in C's form, with the results that it points to.
class EvaluationView {
 public:
  regio_evaluation of(Evaluation evaluation);

 private:
  std::vector<ClassResult> classes_;
  std::vector<regio_class_result> results_;
};

/// The caller's memory, checked and not copied.
Batch batch_of(const Model& model, const regio_examples* examples);

}  // namespace regio::capi

struct regio_trainer {
  /// `data` may be null.
  regio_trainer(regio::Model base, const regio_train_options& options, regio::Dataset* data);

  void evaluate(regio::Dataset& data, regio_evaluation* evaluation);
  void fit(regio::Dataset& data, regio::Dataset* validation);

  regio::Model model;
  regio::FitCallbacks callbacks;
  regio::Trainer trainer;
  regio::Metadata data_metadata;  ///< That of the data for which it was made.
  regio::capi::EvaluationView last_evaluation;
  std::optional<regio::capi::Descriptions> weights;
};
