#include "tools/libregio/train/data_sample.hpp"

#include "core/arithmetic.hpp"
#include "tools/libregio/recipe/resolve/scaling.hpp"
#include "tools/libregio/train/evaluation.hpp"

namespace regio {
namespace {

/// Enough for a mean and a spread to about 3%.
constexpr int64_t kSampledExamples = 1024;

/// Adds the first `rows` of the examples, each of which has `width` numbers.
void add_rows(const Tensor& examples, int64_t rows, int64_t width, Columns& columns) {
  columns.rank = examples.rank();
  columns.moments.resize(width);
  const std::vector<double> numbers = examples.to_vector<double>();
  for (int64_t k = 0; k < rows * width; ++k) columns.moments[k % width].add(numbers[k]);
}

class StepSample final : public DataSample {
 public:
  StepSample(TrainStep& step, const Examples& all, const CancelCheck& cancelled)
      : step_(step), all_(all), batch_size_(step.recipe().training.batch_size), cancelled_(cancelled) {}

  const LossTerm& loss() override { return objective().measured(); }
  void check() override { all_.survey(objective(), batch_size_, cancelled_); }

  Columns labels() override {
    Columns columns;
    for_each_batch(
        [&](const Batch& batch, int64_t rows) { add_rows(batch.labels, rows, batch.labels.size() / rows, columns); });
    return columns;
  }

  std::vector<Columns> columns(const Tuning& tuning, const std::vector<std::string>& values) override {
    if (values.empty()) return {};
    Session session(tuning.network, step_.session().backend().fork(1), 2, true);
    const Session::Watch watch(session, cancelled_);
    const BatchLayout& layout = session.batch_layout();
    std::vector<Columns> all(values.size());
    for_each_batch([&](const Batch& batch, int64_t rows) {
      for (const MicroBatch& part : micro_batching_of(layout).cut(rows)) {
        const Tensors feeds = part.of_inputs(layout, batch.inputs);
        const std::vector<Tensor> results = session.run(session.forward_plan(feeds, values), feeds, cancelled_);
        for (size_t k = 0; k < all.size(); ++k)
          add_rows(results[k], part.end - part.begin, results[k].size() / part.rows, all[k]);
      }
    });
    return all;
  }

  Evaluation evaluation(const Tuning& tuning) override {
    return evaluate_stored(tuning.network, step_, objective(), some(), cancelled_);
  }

 private:
  const Objective& objective() {
    return step_.objective([&] { return all_.sample(batch_size_, step_.options().loss.ignore_index); });
  }

  const Examples& some() {
    if (all_.size() < 2 * kSampledExamples) return all_;
    const double share = static_cast<double>(kSampledExamples) / all_.size();
    if (!some_) some_ = Examples(all_).split_off(share, step_.recipe().training.seed);
    return *some_;
  }

  void for_each_batch(const std::function<void(const Batch&, int64_t rows)>& visit) {
    for (int64_t number = 0; number < ceil_div(some().size(), batch_size_); ++number) {
      stop_if(cancelled_);
      const std::vector<int64_t> positions = some().in_turn(batch_size_, number);
      visit(some().read(positions), std::ssize(positions));
    }
  }

  TrainStep& step_;
  const Examples& all_;
  std::optional<Examples> some_;
  int64_t batch_size_;
  const CancelCheck& cancelled_;
};

}  // namespace

std::vector<Scaling> scalings_for(const Request& request, TrainStep& step, const Examples& examples,
                                  const CancelCheck& cancelled) {
  if (!examples.shortest_and_longest().empty()) return {};
  const Session::Watch watch(step.session(), cancelled);
  StepSample sample(step, examples, cancelled);
  return resolve_scalings(request, step.recipe(), step.tuning(), sample, step.session().backend(),
                          [&](const std::string& note) { step.note(note); });
}

Evaluation evaluate_stored(const std::shared_ptr<const ReadyNetwork>& network, TrainStep& step,
                           const Objective& objective, const Examples& examples, const CancelCheck& cancelled) {
  step.session().make_room();
  Session session(network, step.session().backend().fork(1), 2, true);
  const Session::Watch watch(session, cancelled);
  const Recipe& recipe = step.recipe();
  return evaluate_examples(
      {session, objective, recipe.edits.classes, recipe.training.batch_size, step.micro_batching()}, examples,
      cancelled);
}

}  // namespace regio
