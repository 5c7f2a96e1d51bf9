#include "regio/predictor.hpp"

#include <algorithm>
#include <cmath>

#include "core/arithmetic.hpp"
#include "core/os/memory.hpp"
#include "core/parts.hpp"
#include "tools/libregio/api/model_state.hpp"
#include "tools/libregio/api/writing.hpp"
#include "tools/libregio/session/feeds.hpp"
#include "tools/libregio/session/padding.hpp"
#include "tools/libregio/tasks/task.hpp"
#include "tools/libregio/train/preparation.hpp"

namespace regio {
namespace {

/// Predictions wait in about this much memory, while their rows are taken by length.
constexpr int64_t kWaitingBytes = 1 << 20;
/// The scores with their examples first, and the predictions that are made of them.
constexpr int64_t kOutputCopies = 2;

/// Keeps the `top` likeliest classes, or all for 0. Of equals, the lower index comes first.
void rank_classes(std::vector<ClassProbability>& classes, int64_t top) {
  std::ranges::stable_sort(classes, std::greater(), &ClassProbability::probability);
  if (top > 0 && top < std::ssize(classes)) classes.resize(top);
}

}  // namespace

struct [[gnu::visibility("hidden")]] Predictor::State {
  State(const Model& model, const RunOptions& options)
      : own_model(model),
        run_options(options),
        output(model.scored_output()),
        names(model.class_names()),
        blank(recorded_blank(model.metadata()).value_or(0)),
        session(model.state()->session(options)) {
    session.reserve({.output_copies = kOutputCopies});
  }

  const BatchLayout& layout() const { return session.batch_layout(); }
  Tensors conformed(const Tensors& given) const {
    return conformed_inputs(session.network().graph(), given, &layout());
  }

  /// It waits for real inputs, since a model may take only certain sizes.
  void probe_once(const Tensors& inputs) {
    if (task) return;
    const ModelFacts facts = probe(session, inputs, {{output}});
    meaning = facts.outputs.at(output);
    shares_range = facts.mixing.kind == Mixing::Range;
    task = resolve_task(session.network().network(), output, meaning);
  }

  /// Whether the data's sequences may be padded, which takes fewer plans.
  bool may_pad(Dataset & data, const CancelCheck& cancelled) {
    const auto pairs = trial_pairs(data.size(), [&](int64_t row) { return data.length(row); });
    if (pairs.size() < 2 || !is_told_of_padding(session.network().graph())) return false;
    const Session::Watch watch(session, cancelled);
    const MicroBatch first = micro_batching_of(layout()).cut(1)[0];
    const auto scores = [&](const Tensors& inputs) {
      return std::vector{scores_of(inputs, first.rows, cancelled, kTrialPrecision)};
    };
    return std::ranges::all_of(pairs, [&](const std::vector<int64_t>& pair) {
      const Tensors padded = conformed(data.read(pair, std::nullopt).inputs);
      const Tensors unpadded = conformed(data.read_unpadded({pair.data(), 1}, std::nullopt).inputs);
      probe_once(padded);
      return !shares_range &&
             padding_is_harmless(first.of_inputs(layout(), padded), first.of_inputs(layout(), unpadded), scores);
    });
  }

  /// Plans the largest batch before any other, so that a refusal names what all need.
  void plan_longest(Dataset & data, int64_t batch_size, const CancelCheck& cancelled) {
    const std::vector<int64_t> ends = extremes_of(data.size(), [&](int64_t row) { return data.length(row); });
    if (session.budget_bytes() == 0 || ends.empty()) return;
    const Session::Watch watch(session, cancelled);
    const int64_t count = std::min(batch_size, data.size());
    const AllocationMeter meter;
    const Tensors inputs = conformed(data.read(std::vector<int64_t>(count, ends[1]), std::nullopt).inputs);
    session.reserve({.beside_runs_bytes = meter.peak_bytes() - meter.taken_bytes(), .output_copies = kOutputCopies});
    probe_once(inputs);
    session.forward_plan(micro_batching_of(layout(), shares_range).cut(count)[0].of_inputs(layout(), inputs), {output});
    session.admit_plan();
  }

  /// The output for a batch of `rows`, with its examples first.
  Tensor scores_of(const Tensors& batch, int64_t rows, const CancelCheck& cancelled,
                   std::optional<Precision> precision = {}) {
    stop_if(cancelled);
    const Tensor all =
        session.run(session.forward_plan(batch, {output}, precision), batch, cancelled)[0].cast(DType::Float32);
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
    if (rows == 0) return;
    const Session::Watch watch(session, cancelled);
    probe_once(inputs);
    for (const MicroBatch& part : micro_batching_of(layout(), shares_range).cut(rows)) {
      const Tensor all = scores_of(part.of_inputs(layout(), inputs), part.rows, cancelled);
      const Shape shape(all.shape().begin() + 1, all.shape().end());
      for (int64_t row = part.begin; row < part.end; ++row) {
        const Tensor scores = all.rows(row - part.begin, row - part.begin + 1).reshaped(shape);
        if (std::ranges::any_of(scores.values<float>(), [](float score) { return std::isnan(score); })) {
          fail("the model gives NaN for {}", describe(row));
        }
        Prediction prediction = task_of(task.value()).predict({scores, meaning.kind, names, blank});
        rank_classes(prediction.classes, top);
        on_prediction(row, std::move(prediction));
      }
    }
  }

  const Model own_model;
  const RunOptions run_options;
  const std::string output;
  const ClassNames names;
  const int64_t blank;
  Session session;
  OutputMeaning meaning;
  bool shares_range = false;  ///< As Mixing::Range.
  std::optional<TaskKind> task;
};

Predictor::Predictor(const Model& model, const RunOptions& options) {
  require_built<kPredictPart>();
  state_ = std::make_unique<State>(with_embedding(model), options);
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
  require_opened_for(state_->own_model, data);
  if (Writing* writing = writing_of(data)) {
    return write_each(state_->own_model, *writing, iota(data.size()), state_->run_options, cancelled,
                      [&](int64_t row, std::string written) { on_prediction(row, {.text = std::move(written)}); });
  }
  const int64_t fixed_size = state_->layout().fixed_size;
  const int64_t most = fixed_size > 0 ? fixed_size : batch_size;
  state_->plan_longest(data, most, cancelled);
  const bool pads = state_->may_pad(data, cancelled);
  const auto width_of = [&](int64_t row) { return pads ? length_bucket(data.length(row)) : data.length(row); };
  // Each width takes a plan, so a window of rows is taken by width, and then passed on in order.
  for (int64_t begin = 0, window = most; begin < data.size();) {
    std::vector<int64_t> order = iota(std::min(window, data.size() - begin));
    std::vector<Prediction> predictions(order.size());
    for (int64_t& row : order) row += begin;
    std::ranges::stable_sort(order, {}, width_of);
    for (std::span<const int64_t> rest = order; !rest.empty();) {
      int64_t count = 1;
      while (count < std::min<int64_t>(most, std::ssize(rest)) && width_of(rest[count]) == width_of(rest[0])) ++count;
      const std::span<const int64_t> rows = rest.first(count);
      rest = rest.subspan(count);
      const Batch batch = pads ? data.read(rows, std::nullopt) : data.read_unpadded(rows, std::nullopt);
      const Tensors inputs = state_->conformed(batch.inputs);
      const int64_t given = state_->layout().rows_of(inputs);
      if (given != count) fail("the data gives {} examples for {} rows", given, count);
      state_->predict(
          inputs, top, cancelled, [&](int64_t place) { return data.describe(rows[place]); },
          [&](int64_t place, Prediction prediction) {
            const bool has_boxes = kBoxesPart.is_built && prediction.boxes;
            if (const auto photo = has_boxes ? data.placement(rows[place]) : std::nullopt)
              place_in_photo(*prediction.boxes, *photo);
            predictions[rows[place] - begin] = std::move(prediction);
          });
    }
    const int64_t each_bytes = predictions[0].values.size_bytes() + sizeof(Prediction) +
                               predictions[0].classes.capacity() * sizeof(ClassProbability);
    if (data.length(begin) > 0) window = std::max(most, kWaitingBytes / each_bytes);
    for (Prediction& prediction : predictions) on_prediction(begin++, std::move(prediction));
  }
}

}  // namespace regio
