#pragma once

#include <array>

#include "regio/dataset.hpp"
#include "regio/runner.hpp"

namespace regio {

struct ClassProbability {
  int64_t index = 0;
  std::string name;  ///< The index, where the model names no classes.
  double probability = 0;
};

/// An object in a photo.
struct FoundBox : ClassProbability {
  std::array<double, 4> edges{};  ///< Left, top, right and bottom, in the photo's own pixels.
};

/// What a model says of one example: classes, boxes, text, or else values.
struct Prediction {
  std::vector<ClassProbability> classes;  ///< The likeliest first. Empty where the model gives values.
  /// Without the batch axis, in any rank: float32, or int64 class numbers for CTC. Empty where there are classes.
  Tensor values;
  std::optional<std::vector<FoundBox>> boxes;  ///< Of a detector, the likeliest first. It may find none.
  std::optional<std::string> text;             ///< For data with a Dataset::writing, such as clips.
};

/// Turns Model::scored_output into predictions. One thread at a time may use a predictor.
///
/// `top` keeps only that many of the likeliest classes; 0 keeps all. A NaN in the output is an error that names the
/// example. A cancelled call throws ErrorKind::Cancelled.
class REGIO_API Predictor {
 public:
  using Listener = std::function<void(int64_t row, Prediction prediction)>;

  /// It always runs in eval mode, whatever the options say.
  explicit Predictor(const Model& model, const RunOptions& options = {});
  Predictor(Predictor&&) noexcept;
  Predictor& operator=(Predictor&&) noexcept;
  ~Predictor();

  /// One prediction for each example. The inputs are as for Runner::run, but may hold any number of examples, even if
  /// the file fixes its batch size.
  std::vector<Prediction> predict(const Tensors& inputs, int64_t top = 0, const CancelCheck& cancelled = {});
  /// Passes on the prediction of each row, in order. It reads up to `batch_size` rows at once, or as many as the file
  /// fixes. Sequences are padded only where that changes no result.
  void predict_each(Dataset& data, const Listener& on_prediction, int64_t top = 0, int64_t batch_size = 16,
                    const CancelCheck& cancelled = {});

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace regio
