#include "regio/predictor.hpp"

#include <algorithm>
#include <cmath>

#include "core/parts.hpp"
#include "tools/libregio/api/model_state.hpp"
#include "tools/libregio/session/feeds.hpp"
#include "tools/libregio/tasks/task.hpp"

namespace regio {
namespace {

/// Keeps the `top` likeliest classes, or all for 0. Of equals, the lower index comes first.
void rank_classes(std::vector<ClassProbability>& classes, int64_t top) {
  std::ranges::stable_sort(classes, std::greater(), &ClassProbability::probability);
  if (top > 0 && top < std::ssize(classes)) classes.resize(top);
}

}  // namespace

struct [[gnu::visibility("hidden")]] Predictor::State {
  State(const Model& model, const RunOptions& options)
      : output(model.scored_output()), names(model.class_names()), session(model.state()->session(options)) {}

  const BatchLayout& layout() const { return session.batch_layout(); }
  Tensors conformed(const Tensors& given) const {
    return conformed_inputs(session.network().graph(), given, &layout());
  }

  /// The output for a batch of `rows`, with its examples first.
  Tensor scores_of(const Tensors& batch, int64_t rows, const CancelCheck& cancelled) {
    stop_if(cancelled);
    const Session::Watch watch(session, cancelled);
    if (!task) {  // it waits for real inputs, since a model may take only certain sizes
      meaning = probe(session, batch, {{output}}).outputs.at(output);
      task = resolve_task(session.network().network(), output, meaning);
    }
    const Tensor all = session.run(session.forward_plan(batch, {output}), batch, cancelled)[0].cast(DType::Float32);
    Shape shape = all.shape();
    const int64_t axis = meaning.batch_axis;
    if (shape.size() == meaning.shape.size() && axis < all.rank() && shape[axis] == rows) {
      const bool is_sequence = task == TaskKind::Transcription && all.rank() == 3;
      const Axes order = is_sequence ? meaning.sequence_order() : meaning.batch_first();
      return laid_out(all, order).reshaped(permuted(shape, order));
    }
    if (rows > 1) {
      fail(ErrorKind::Unsupported,
           "output \"{}\" has shape {}, in which no axis counts the {} examples. Run the model to get it whole", output,
           to_string(shape), rows);
    }
    shape.insert(shape.begin(), 1);  // the model has squeezed that axis away
    return all.reshaped(shape);
  }

  /// Takes conformed inputs. `describe` names an example in a message.
  void predict(const Tensors& inputs, int64_t top, const CancelCheck& cancelled,
               const std::function<std::string(int64_t)>& describe, const Listener& on_prediction) {
    if (top < 0) fail("top is {}, but must be at least 0", top);
    const int64_t rows = layout().rows_of(inputs);
    layout().require_rows(inputs, rows, "another has");
    for (const MicroBatch& part : micro_batching_of(layout()).cut(rows)) {
      const Tensor all = scores_of(part.of_inputs(layout(), inputs), part.rows, cancelled);
      const Shape shape(all.shape().begin() + 1, all.shape().end());
      for (int64_t row = part.begin; row < part.end; ++row) {
        const Tensor scores = all.rows(row - part.begin, row - part.begin + 1).reshaped(shape);
        if (std::ranges::any_of(scores.values<float>(), [](float score) { return std::isnan(score); })) {
          fail("the model gives NaN for {}", describe(row));
        }
        Prediction prediction = task_of(task.value()).predict({scores, meaning.kind, names});
        rank_classes(prediction.classes, top);
        on_prediction(row, std::move(prediction));
      }
    }
  }

  const std::string output;
  const ClassNames names;
  Session session;
  OutputMeaning meaning;
  std::optional<TaskKind> task;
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
