#include "tools/libregio/train/class_keeping.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "core/arithmetic.hpp"
#include "core/parts.hpp"
#include "geometry/builder/ops.hpp"
#include "tools/libregio/session/random.hpp"

namespace regio {
namespace {

/// The record treats features as independent, which understates how much a score varies. On ResNet-18's features, 1
/// forgot the most, and 8 cost the new class ten points.
constexpr double kVarianceFactor = 2;
/// The share of its own examples that an imprinted class wins. More costs the old classes more than it gains.
constexpr double kImprintedShare = 0.85;
/// Enough to know a mean to a tenth of its spread.
constexpr int64_t kExamplesPerClass = 100;

class KeepingObjective final : public Objective {
 public:
  KeepingObjective(std::unique_ptr<Objective> labelled, const Tuning& tuning)
      : labelled_(std::move(labelled)), head_(tuning.head.value()), kept_(tuning.kept) {
    for (int64_t number = 0; number < head_.classes; ++number) {
      if (!std::ranges::binary_search(kept_.absent, number)) present_.push_back(number);
    }
  }

  std::vector<std::string> values() const override { return labelled_->values(); }
  int64_t class_count() const override { return labelled_->class_count(); }
  Targets targets(const Batch& batch, const Describe& describe) const override {
    return labelled_->targets(batch, describe);
  }
  std::unique_ptr<Metric> tally() const override { return labelled_->tally(); }
  void balance(const ClassCounts& counts) override { labelled_->balance(counts); }
  std::string note() const override { return labelled_->note(); }

  LoweredLoss lower(const Trace& given) const override {
    Trace trace = given;
    Value weight = hold_absent_rows(trace, head_.weight, head_.classes_first);
    const Value bias = head_.bias.empty() ? full(trace.builder, {head_.classes}, 0, weight.dtype())
                                          : hold_absent_rows(trace, head_.bias, true);
    LoweredLoss loss = labelled_->lower(trace);
    if (!kept_.can_replay() || !trace.bindings.contains(kWeightsFeed)) return loss;
    if (!head_.classes_first) weight = transpose(weight, {1, 0});
    // Each absent class weighs as much as a present one. Only the gradient changes: the loss stays that of the data.
    const Value counted = trace.bindings.at(kWeightsFeed);
    const Value share = cast(sum(counted, iota(counted.rank()), false), weight.dtype()) / std::ssize(present_);
    const Value replayed = cast(replayed_loss(weight, reshape(bias, {head_.classes})) * share, loss.sum.dtype());
    loss.sum = loss.sum + (replayed - stop_gradient(replayed));
    return loss;
  }

 private:
  /// Binds `name` so that only the rows of the present classes get a gradient, and returns it as a matrix.
  Value hold_absent_rows(Trace& trace, const std::string& name, bool classes_first) const {
    const Value stored = trace.lower({name})[0];
    const int64_t rest = stored.size() / head_.classes;
    const Value matrix = reshape(stored, classes_first ? Shape{head_.classes, rest} : Shape{rest, head_.classes});
    Tensor is_present(DType::Bool, classes_first ? Shape{head_.classes, 1} : Shape{head_.classes});
    for (const int64_t number : present_) is_present.values<bool>()[number] = true;
    const Value held = select(trace.builder.constant(is_present), matrix, stop_gradient(matrix));
    trace.bindings[name] = reshape(held, stored.shape());
    return held;
  }

  /// The loss that the absent classes' examples would have against each present class, if their features were normal.
  /// For a normal margin m, the mean of softplus(m) is near s softplus(mean / s), with s^2 = 1 + pi variance / 8.
  Value replayed_loss(Value weight, Value bias) const {
    Builder& builder = weight.builder();
    const auto rows = [&](Value x, const std::vector<int64_t>& numbers) {
      return gather(x, builder.constant(Tensor::of({std::ssize(numbers)}, numbers)), 0);
    };
    const auto recorded = [&](std::vector<float> ClassFeatures::*member) {
      std::vector<float> all;
      for (const auto& [number, features] : kept_.record)
        all.insert(all.end(), (features.*member).begin(), (features.*member).end());
      return builder.constant(Tensor::of({std::ssize(kept_.absent), head_.width}, all).cast(weight.dtype()));
    };
    const Value mean = recorded(&ClassFeatures::mean);
    const Value spread = recorded(&ClassFeatures::spread);
    const Value variance = spread * spread * kVarianceFactor;
    const Value own = rows(weight, kept_.absent);
    const Value rivals = transpose(rows(weight, present_), {1, 0});

    const Value own_score = sum(mean * own, {1}, true) + reshape(rows(bias, kept_.absent), {mean.extent(0), 1});
    const Value margin = matmul(mean, rivals) + rows(bias, present_) - own_score;
    const Value margin_variance =
        matmul(variance, rivals * rivals) - 2 * matmul(variance * own, rivals) + sum(variance * own * own, {1}, true);
    const Value scale = sqrt(1 + relu(margin_variance) * (std::numbers::pi / 8));
    const Value scaled = margin / scale;
    return sum(scale * (relu(scaled) + apply(Op::Log1p, {exp(-abs(scaled))})), {0, 1}, false);
  }

  std::unique_ptr<Objective> labelled_;
  const LinearHead& head_;
  const KeptClasses& kept_;
  std::vector<int64_t> present_;
};

/// Calls `visit` with the class and the head's features of each example, or of a sample of many.
void visit_features(TrainStep& step, const Objective& objective, const Examples& examples, const ReadExamples& read,
                    const std::function<void(int64_t, std::span<const float>)>& visit) {
  Session& session = step.session();
  const LinearHead& head = step.tuning().head.value();
  std::vector<int64_t> order = iota(examples.size());
  if (examples.size() > kExamplesPerClass * head.classes) {
    Random(step.options().seed, Draw::Order).shuffle(order);
    order.resize(kExamplesPerClass * head.classes);
  }
  session.release_memory();
  const int64_t batch_size = step.options().batch_size;
  for (int64_t number = 0; number < ceil_div(std::ssize(order), batch_size); ++number) {
    const Positions positions = batch_of(order, batch_size, number);
    const Minibatch batch = objective.minibatch(read(positions), examples.describer(positions));
    const auto labels = batch.targets.feeds.find(kLabelsFeed);
    if (labels == batch.targets.feeds.end() || labels->second.size() != batch.rows) return;
    for (const MicroBatch& part : step.micro_batching().cut(batch.rows)) {
      const Tensors inputs = part.of_inputs(session.batch_layout(), batch.inputs);
      const Tensor features =
          session.run(session.forward_plan(inputs, {head.features}), inputs, {})[0].cast(DType::Float32);
      if (features.size() != part.rows * head.width) return;
      for (int64_t row = part.begin; row < part.end; ++row) {
        if (batch.targets.feeds.at(kWeightsFeed).values<float>()[row] == 0) continue;
        visit(std::lround(labels->second.values<float>()[row]),
              features.values<float>().subspan((row - part.begin) * head.width, head.width));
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

std::unique_ptr<Objective> keeping_classes(std::unique_ptr<Objective> labelled, const Tuning& tuning) {
  if (tuning.kept.absent.empty() || labelled->class_count() == 0) return labelled;
  require_built<kKeepingPart>();
  return std::make_unique<KeepingObjective>(std::move(labelled), tuning);
}

ClassRecord measure_classes(TrainStep& step, const Objective& objective, const Examples& examples,
                            const ReadExamples& read) {
  require_built<kKeepingPart>();
  ClassRecord record;
  ClassCounts counts;
  visit_features(step, objective, examples, read, [&](int64_t number, std::span<const float> features) {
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

void imprint_classes(TrainStep& step, const Objective& objective, const Examples& examples, const ReadExamples& read) {
  require_built<kKeepingPart>();
  const LinearHead& head = step.tuning().head.value();
  const int64_t old_count = step.tuning().kept.old_count;
  std::map<int64_t, std::vector<std::vector<float>>> by_class;
  visit_features(step, objective, examples, read, [&](int64_t number, std::span<const float> features) {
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
