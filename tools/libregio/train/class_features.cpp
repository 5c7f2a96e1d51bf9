#include "tools/libregio/train/class_features.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/arithmetic.hpp"
#include "core/parts.hpp"
#include "tools/libregio/session/random.hpp"

namespace regio {
namespace {

/// The share of its own examples that an imprinted class wins. More costs the old classes more than it gains.
constexpr double kImprintedShare = 0.85;
/// Enough to know a mean to a tenth of its spread.
constexpr int64_t kExamplesPerClass = 100;

/// Calls `visit` with the class and the head's features of each example, or of a sample of many.
void visit_features(TrainStep& step, const Examples& examples, const ReadExamples& read,
                    const std::function<void(int64_t, std::span<const float>)>& visit) {
  Session& session = step.session();
  const LinearHead& head = step.tuning().head.value();
  std::vector<int64_t> order = iota(examples.size());
  if (examples.size() > kExamplesPerClass * head.classes) {
    Random(step.recipe().training.seed, Draw::Order).shuffle(order);
    order.resize(kExamplesPerClass * head.classes);
  }
  session.release_memory();
  const int64_t batch_size = step.recipe().training.batch_size;
  for (int64_t number = 0; number < ceil_div(std::ssize(order), batch_size); ++number) {
    for (const Batch& batch : read(batch_of(order, batch_size, number))) {
      const int64_t rows = batch.labels.shape()[0];
      if (batch.labels.size() != rows) return;
      const std::vector<double> labels = batch.labels.to_vector<double>();
      for (const MicroBatch& part : step.micro_batching().cut(rows)) {
        const Tensors inputs = part.of_inputs(session.batch_layout(), batch.inputs);
        const Tensor features =
            session.run(session.forward_plan(inputs, {head.features}), inputs, {})[0].cast(DType::Float32);
        if (features.size() != part.rows * head.width) return;
        for (int64_t row = part.begin; row < part.end; ++row) {
          if (labels[row] < 0 || labels[row] == static_cast<double>(step.options().loss.ignore_index)) continue;
          visit(std::lround(labels[row]),
                features.values<float>().subspan((row - part.begin) * head.width, head.width));
        }
      }
    }
  }
  session.release_memory();
}

double dot(std::span<const float> a, std::span<const float> b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

/// The mean of the examples, less its own mean: features that are never negative would otherwise favour the new class
/// for any input.
std::vector<float> direction_of(const std::vector<std::vector<float>>& examples) {
  std::vector<float> direction(examples[0].size());
  for (const std::vector<float>& features : examples)
    std::ranges::transform(direction, features, direction.begin(), std::plus());
  const double level = std::accumulate(direction.begin(), direction.end(), 0.0) / std::ssize(direction);
  for (float& value : direction) value = static_cast<float>((value - level) / std::ssize(examples));
  return direction;
}

}  // namespace

ClassRecord measure_classes(TrainStep& step, const Examples& examples, const ReadExamples& read) {
  require_built<kKeepingPart>();
  ClassRecord record;
  ClassCounts counts;
  visit_features(step, examples, read, [&](int64_t number, std::span<const float> features) {
    // Welford's method. Until the end, `spread` holds the sum of the squared deviations.
    auto& [mean, squares] = record[number];
    mean.resize(features.size());
    squares.resize(features.size());
    const auto count = static_cast<float>(++counts[number]);
    for (size_t k = 0; k < features.size(); ++k) {
      const float deviation = features[k] - mean[k];
      mean[k] += deviation / count;
      squares[k] += deviation * (features[k] - mean[k]);
    }
  });
  for (auto& [number, features] : record) {
    for (float& spread : features.spread)
      spread = std::sqrt(std::max(spread, 0.0F) / static_cast<float>(counts[number]));
  }
  return record;
}

void imprint_classes(TrainStep& step, const Examples& examples, const ReadExamples& read) {
  require_built<kKeepingPart>();
  const LinearHead& head = step.tuning().head.value();
  const int64_t old_count = step.recipe().edits.kept.old_count;
  std::map<int64_t, std::vector<std::vector<float>>> by_class;
  visit_features(step, examples, read, [&](int64_t number, std::span<const float> features) {
    if (number >= old_count && std::ssize(by_class[number]) < kExamplesPerClass) {
      by_class[number].emplace_back(features.begin(), features.end());
    }
  });
  if (by_class.empty())
    fail("the new classes cannot be imprinted: the head reads more than one vector of each example");

  Variable& variable = step.state().weight(head.weight);
  const Tensor stored = variable.read().cast(DType::Float32);
  const Tensor weight = head.classes_first ? stored : transposed(stored);
  const auto row = [&](int64_t number) { return weight.values<float>().subspan(number * head.width, head.width); };
  std::vector<float> bias(head.classes);
  if (!head.bias.empty()) bias = step.tuning().network->graph().initializers.at(head.bias).to_vector<float>();
  for (const auto& [number, vectors] : by_class) {
    const std::vector<float> direction = direction_of(vectors);
    std::vector<double> lengths;  // at which each example is won
    for (const std::vector<float>& features : vectors) {
      double best_old = -INFINITY;
      for (int64_t old = 0; old < old_count; ++old) best_old = std::max(best_old, dot(row(old), features) + bias[old]);
      const double gain = dot(direction, features);
      if (gain > 0) lengths.push_back((best_old - dot(row(number), features) - bias[number]) / gain);
    }
    if (lengths.empty()) continue;
    std::ranges::sort(lengths);
    const double length = 1.01 * lengths[static_cast<size_t>(kImprintedShare * static_cast<double>(lengths.size()))];
    for (int64_t k = 0; k < head.width; ++k) row(number)[k] += static_cast<float>(length * direction[k]);
  }
  variable.write((head.classes_first ? weight : transposed(weight)).cast(variable.dtype()));
}

}  // namespace regio
