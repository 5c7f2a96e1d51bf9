// In the optional library regio::text: examples that a model answers with text, such as clips to transcribe.
#pragma once

#include <string_view>

#include "regio/dataset.hpp"
#include "regio/predictor.hpp"
#include "regio/trainer.hpp"

namespace regio::language {

/// It trains as any other data set does. The functions below have the model write, which takes many runs of it.
class REGIO_API WritingDataset : public Dataset {
 public:
  /// What a model writes for a row. It must not outlive the data set.
  using Writer = std::function<std::string(int64_t row, const CancelCheck& cancelled)>;

  /// For the model that the data was opened for, or one that was tuned from it.
  virtual Writer writer(const Model& model, const RunOptions& options) = 0;
  /// What it should write; empty without labels.
  virtual std::string reference(int64_t row) const = 0;
  /// False for an example that is too long to be read at once. It can be written, but `read` refuses it.
  virtual bool has_loss(int64_t /*row*/) const { return true; }
};

/// Passes on Prediction::text for each row, in order. A cancelled call throws ErrorKind::Cancelled.
REGIO_API void predict_each(const Model& model, WritingDataset& data, const Predictor::Listener& on_prediction,
                            const RunOptions& options = {}, const CancelCheck& cancelled = {});

struct WordErrors {
  int64_t errors = 0;  ///< The fewest words to replace, add and remove.
  int64_t words = 0;   ///< Of the reference.
};
/// Case and punctuation do not count. In scripts without spaces, such as Chinese, each character is a word.
REGIO_API WordErrors word_errors(std::string_view reference, std::string_view text);

/// Of what `predict_each` gives for these rows, or for all if none are given.
REGIO_API double word_error_rate(const Model& model, WritingDataset& data, std::span<const int64_t> rows = {},
                                 const RunOptions& options = {}, const CancelCheck& cancelled = {});

/// As regio::evaluate, with Evaluation::wer. The loss is of the rows that have one, and NaN if none has.
REGIO_API Evaluation evaluate(const Model& model, WritingDataset& data, const EvaluateOptions& options = {},
                              const CancelCheck& cancelled = {});

}  // namespace regio::language
