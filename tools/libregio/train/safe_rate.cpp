#include "tools/libregio/train/safe_rate.hpp"

#include <algorithm>
#include <cmath>

#include "core/arithmetic.hpp"
#include "geometry/builder/ops.hpp"
#include "tools/libregio/recipe/moments.hpp"

namespace regio {
namespace {

/// The trials aim at this drift, which still grows with the rate.
constexpr double kMeasuredDrift = 0.3;
/// A first step moves every weight by the full rate, and later ones by far less. On pretrained models for photos and
/// sound, the best rate was about so many times the one that gave that drift.
constexpr double kBearableFactor = 12;
constexpr double kFirstRate = 3e-5;
constexpr double kLeastRate = 1e-8;
constexpr double kHighestRate = 1e-3;
constexpr int kMostTrials = 4;
/// The drift follows the rate only while it is small, so no trial is trusted further than this factor.
constexpr double kTrustedFactor = 2;
constexpr double kLongestLeap = 10;
constexpr int64_t kWatchedExamples = 32;
constexpr int64_t kWatchedValues = 2048;

/// For each example.
using Features = std::vector<std::vector<float>>;

/// What the last layer reads, which for a language model is far smaller than its scores.
std::string watched_value(const TrainStep& step, const Objective& objective) {
  const GraphIndex index(step.tuning().network->graph());
  const std::optional<Head> head = find_head(index, step.recipe().edits.output, true);
  const bool has_features = head && index.is_outer_result(head->branches[0].layer.input);
  if (has_features) return head->branches[0].layer.input;
  const std::string& scores = objective.measured().scores.value;
  return scores.empty() ? step.recipe().edits.output : scores;
}

/// Evenly spaced elements of a value.
Features sampled(TrainStep& step, const std::string& name, Groups batch, const CancelCheck& cancelled) {
  Session& session = step.session();
  Features all;
  for (const Minibatch& group : batch) {
    for (const MicroBatch& part : step.micro_batching().cut(group.rows)) {
      if (std::ssize(all) == kWatchedExamples) return all;
      const auto define = [&](Trace& trace) {
        const Value value = cast(trace.lower({name})[0], DType::Float32);
        const int64_t rows = value.size() % part.rows == 0 ? part.rows : 1;
        const int64_t each = value.size() / rows;
        const int64_t stride = (each - 1) / kWatchedValues | 1;  // an odd one meets every channel
        const int64_t count = std::min(ceil_div(each, stride), kWatchedValues);
        return Values{
            slice(slice(reshape(value, {rows, each}), 0, 0, std::min(rows, kWatchedExamples)), 1, 0, count, stride)};
      };
      session.set_random_key({});
      const Tensors inputs = part.of_inputs(session.batch_layout(), group.inputs);
      const Tensor values = session.run("watched values", inputs, define, cancelled)[0];
      const int64_t rows =
          std::min<int64_t>({part.end - part.begin, values.shape()[0], kWatchedExamples - std::ssize(all)});
      for (int64_t row = 0; row < rows; ++row) all.push_back(values.rows(row, row + 1).to_vector<float>());
    }
  }
  return all;
}

/// How far the features have moved, in units of how far they lay from their mean; or from zero, if they are all alike.
double drift(const Features& before, const Features& after) {
  std::vector<Moments> columns(kWatchedValues);
  double moved = 0;
  double size = 0;
  for (size_t row = 0; row < before.size(); ++row) {
    for (size_t k = 0; k < std::min(before[row].size(), after[row].size()); ++k) {
      const double value = before[row][k];
      columns[k].add(value);
      moved += (after[row][k] - value) * (after[row][k] - value);
      size += value * value;
    }
  }
  double spread = 0;
  for (const Moments& column : columns) spread += column.squares * column.count / std::max(column.count - 1, 1.0);
  return moved == 0 ? 0 : std::sqrt(moved / (spread > 1e-8 * size ? spread : size));
}

/// So that the last bits of the trials, which a budget may change, seldom reach the rate.
double with_one_digit(double rate) {
  const double units = std::pow(10, -std::floor(std::log10(rate)));
  return std::round(rate * units) / units;
}

double search(TrainStep& step, const Objective& objective, const StageData& data, const CancelCheck& cancelled) {
  const Hyperparameters& training = step.recipe().training;
  const Examples trained = data.training.subset(data.drawn(training.batch_size, training.seed));
  const std::vector<int64_t> positions = trained.in_turn(training.batch_size, 0);
  const std::vector<Minibatch> batch = objective.groups(trained.read_groups(positions), trained.describer(positions));
  const std::string name = watched_value(step, objective);
  const Features before = sampled(step, name, batch, cancelled);

  double rate = kFirstRate;
  for (int trial = 0; trial < kMostTrials; ++trial) {
    step.try_update(objective, batch, {.body = rate}, cancelled);
    for (const Parameter& parameter : step.parameters()) {  // these move at any rate
      if (step.tuning().statistics.contains(parameter.name)) parameter.weight->write(step.state().best.read(parameter));
    }
    const double found = drift(before, sampled(step, name, batch, cancelled));
    step.restore_best();
    const double factor = std::isnan(found) ? 0 : kMeasuredDrift / found;
    rate = std::clamp(rate * std::clamp(factor, 1 / kLongestLeap, kLongestLeap), kLeastRate, kHighestRate);
    if ((factor > 1 / kTrustedFactor && factor < kTrustedFactor) || rate == kHighestRate) break;
  }
  return with_one_digit(kBearableFactor * rate);
}

}  // namespace

double find_safe_rate(TrainStep& step, const Objective& objective, const StageData& data,
                      const CancelCheck& cancelled) {
  const auto forget_trials = [&] {
    step.state().best.clear();
    step.state().restart_optimizer();
  };
  step.keep_as_best();
  try {
    const double rate = search(step, objective, data, cancelled);
    forget_trials();
    return rate;
  } catch (...) {
    step.restore_best();
    forget_trials();
    throw;
  }
}

}  // namespace regio
