#include "regio/predictor.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/parts.hpp"
#include "tools/libregio/api/model_state.hpp"
#include "tools/libregio/session/feeds.hpp"

namespace regio {
namespace {

RunOptions in_eval_mode(RunOptions options) {
  options.eval_mode = true;
  return options;
}

/// A lone score is that of the second of two classes.
std::vector<double> class_probabilities(std::vector<double> scores, bool are_probabilities) {
  if (scores.size() == 1) scores.insert(scores.begin(), are_probabilities ? 1 - scores[0] : 0);
  if (are_probabilities) return scores;
  const double highest = std::ranges::max(scores);
  // Infinity less infinity would be NaN.
  for (double& score : scores) score = score == highest ? 1 : std::exp(score - highest);
  const double sum = std::accumulate(scores.begin(), scores.end(), 0.0);
  for (double& score : scores) score /= sum;
  return scores;
}

/// The `top` likeliest classes, or all for 0. Of equals, the lower index comes first.
std::vector<ClassProbability> ranked_classes(const std::vector<double>& probabilities,
                                             const std::vector<std::string>& names, int64_t top) {
  std::vector<int64_t> order(probabilities.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int64_t index) { return probabilities[index]; });
  if (top > 0 && top < std::ssize(order)) order.resize(top);
  std::vector<ClassProbability> classes;
  classes.reserve(order.size());
  for (const int64_t index : order) {
    classes.push_back({index, index < std::ssize(names) ? names[index] : std::to_string(index), probabilities[index]});
  }
  return classes;
}

/// The number of examples, which every input with a batch axis must agree on.
int64_t example_count(const BatchLayout& layout, const Tensors& inputs) {
  const int64_t rows = layout.rows_of(inputs);
  for (const auto& [name, tensor] : inputs) {
    const std::optional<int64_t> axis = layout.axis_of(name, tensor.rank());
    if (!axis || tensor.shape()[*axis] == rows) continue;
    fail("input \"{}\" has {} examples on axis {}, but another has {}", name, tensor.shape()[*axis], *axis, rows);
  }
  return rows;
}

}  // namespace

struct [[gnu::visibility("hidden")]] Predictor::State {
  State(const Model& given, const RunOptions& options)
      : model(given), output(model.scored_output()), names(model.class_names()), runner(model, in_eval_mode(options)) {}

  const BatchLayout& layout() const { return model.state()->network->batch_layout(); }

  /// What the output of one example means.
  Prediction prediction_of(const Tensor& scores, int64_t top) const {
    const int64_t long_axes = std::ranges::count_if(scores.shape(), [](int64_t extent) { return extent > 1; });
    if (scores.size() == 0 || long_axes > 1) {
      fail(
          ErrorKind::Unsupported,
          "output \"{}\" has shape {} for each example, which is not one list of scores. Run the model to get it whole",
          output, to_string(scores.shape()));
    }
    const bool is_regression = scores.size() == 1 && names.empty() && !gives_probabilities;
    if (is_regression) return {{}, scores.cast(DType::Float32).reshaped({1})};
    return {ranked_classes(class_probabilities(scores.to_vector<double>(), gives_probabilities), names, top), {}};
  }

  /// One example's part of the output for a batch of `rows`, without the batch axis.
  Tensor example_of(const Tensor& all, int64_t row, int64_t rows) const {
    const Shape& shape = all.shape();
    if (all.rank() > 0 && shape[0] == rows) return all.rows(row, row + 1).reshaped({shape.begin() + 1, shape.end()});
    if (rows == 1) return all;  // the model has squeezed that axis away
    fail(ErrorKind::Unsupported,
         "output \"{}\" has shape {}, whose first axis does not count the {} examples. Run the model to get it whole",
         output, to_string(shape), rows);
  }

  Tensors conformed(const Tensors& given) const {
    return conformed_inputs(model.state()->network->graph(), given, &layout());
  }

  /// Takes conformed inputs. `describe` names an example in a message.
  void predict(const Tensors& inputs, int64_t top, const CancelCheck& cancelled,
               const std::function<std::string(int64_t)>& describe, const Listener& on_prediction) {
    if (top < 0) fail("top is {}, but must be at least 0", top);
    for (const MicroBatch& part : micro_batching_of(layout()).cut(example_count(layout(), inputs))) {
      const Tensors batch = part.of_inputs(layout(), inputs);
      const Tensor all = runner.run(batch, cancelled).at(output);
      if (!is_probed) gives_probabilities = model.gives_probabilities(batch);
      is_probed = true;
      for (int64_t row = part.begin; row < part.end; ++row) {
        const Tensor scores = example_of(all, row - part.begin, part.rows);
        if (std::ranges::any_of(scores.to_vector<float>(), [](float score) { return std::isnan(score); })) {
          fail("the model gives NaN for {}", describe(row));
        }
        on_prediction(row, prediction_of(scores, top));
      }
    }
  }

  const Model model;
  const std::string output;
  const std::vector<std::string> names;
  Runner runner;
  bool is_probed = false;  ///< The probe waits for real inputs, since a model may take only certain sizes.
  bool gives_probabilities = false;
};

Predictor::Predictor(const Model& model, const RunOptions& options) {
  require_built<kPredictPart>();
  state_ = std::make_unique<State>(model, options);
}

Predictor::Predictor(Predictor&&) noexcept = default;
Predictor& Predictor::operator=(Predictor&&) noexcept = default;
Predictor::~Predictor() = default;

std::vector<Prediction> Predictor::predict(const Tensors& inputs, int64_t top, const CancelCheck& cancelled) {
  require_built<kPredictPart>();
  std::vector<Prediction> predictions;
  state_->predict(
      state_->conformed(inputs), top, cancelled, [](int64_t row) { return text("row {}", row); },
      [&](int64_t /*row*/, Prediction prediction) { predictions.push_back(std::move(prediction)); });
  return predictions;
}

void Predictor::predict_each(Dataset& data, const Listener& on_prediction, int64_t top, int64_t batch_size,
                             const CancelCheck& cancelled) {
  require_built<kPredictPart>();
  if (batch_size < 1) fail("the batch size is {}, but must be at least 1", batch_size);
  const int64_t fixed_size = state_->layout().fixed_size;
  const int64_t most = fixed_size > 0 ? fixed_size : batch_size;
  for (int64_t next = 0; next < data.size();) {
    std::vector<int64_t> rows{next++};
    while (next < data.size() && std::ssize(rows) < most && data.length(next) == data.length(rows[0])) {
      rows.push_back(next++);
    }
    const Tensors inputs = state_->conformed(data.read(rows, std::nullopt).inputs);
    const int64_t count = state_->layout().rows_of(inputs);
    if (count != std::ssize(rows)) fail("the data gives {} examples for {} rows", count, rows.size());
    state_->predict(
        inputs, top, cancelled, [&](int64_t place) { return data.describe(rows[0] + place); },
        [&](int64_t place, Prediction prediction) { on_prediction(rows[0] + place, std::move(prediction)); });
  }
}

}  // namespace regio
