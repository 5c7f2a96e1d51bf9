// What other C functions share with those of the trainer.
#pragma once

#include "tools/libregio/c/results.hpp"

namespace regio::capi {

FitCallbacks callbacks_of(const regio_train_options& options);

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
  int64_t budget_bytes;
  std::unique_ptr<regio::capi::EvaluationView> last_evaluation;
  std::unique_ptr<regio::capi::FitView> last_fit;
  std::unique_ptr<regio::capi::Sentences> notes;
  std::optional<regio::capi::Descriptions> weights;
};
