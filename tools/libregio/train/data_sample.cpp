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

using Measure = std::function<void(Session&, const MicroBatching&)>;

/// Runs `measure` in a session of its own. Under a budget, that takes one example at a time and lets the file's pages
/// go. A refusal is left to the step, which needs more, and names a budget that serves the whole run.
void beside_step(TrainStep& step, const std::shared_ptr<const ReadyNetwork>& network, const CancelCheck& cancelled,
                 const Measure& measure) {
  step.session().make_room();
  const int64_t budget_bytes = step.options().memory_budget_bytes;
  Session session(network, step.session().backend().fork(1), 2, true);
  const Session::Watch watch(session, cancelled);
  session.set_budget(budget_bytes, "TrainOptions::memory_budget_bytes");
  session.set_plans(Plans::Lean);
  session.leave_refusal_to_another();
  const BatchLayout& layout = session.batch_layout();
  measure(session,
          micro_batching_of(layout, budget_bytes > 0 && layout.fixed_size == 0 && !step.model_mixes_examples()));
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
    std::vector<Columns> all;
    beside_step(step_, tuning.network, cancelled_, [&](Session& session, const MicroBatching& parts) {
      all.assign(values.size(), {});
      for_each_batch([&](const Batch& batch, int64_t rows) {
        for (const MicroBatch& part : parts.cut(rows)) {
          const Tensors feeds = part.of_inputs(session.batch_layout(), batch.inputs);
          const std::vector<Tensor> results = session.run(session.forward_plan(feeds, values), feeds, cancelled_);
          for (size_t k = 0; k < all.size(); ++k)
            add_rows(results[k], part.end - part.begin, results[k].size() / part.rows, all[k]);
        }
      });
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
  if (!examples.shortest_and_longest().empty() || examples.views() > 1) return {};
  const Session::Watch watch(step.session(), cancelled);
  StepSample sample(step, examples, cancelled);
  return resolve_scalings(request, step.recipe(), step.tuning(), sample, step.session().backend(),
                          [&](const std::string& note) { step.note(note); });
}

Evaluation evaluate_stored(const std::shared_ptr<const ReadyNetwork>& network, TrainStep& step,
                           const Objective& objective, const Examples& examples, const CancelCheck& cancelled) {
  const Recipe& recipe = step.recipe();
  Evaluation evaluation;
  beside_step(step, network, cancelled, [&](Session& session, const MicroBatching& parts) {
    evaluation = evaluate_examples({session, objective, recipe.edits.classes, recipe.training.batch_size, parts},
                                   examples, cancelled);
  });
  return evaluation;
}

}  // namespace regio
