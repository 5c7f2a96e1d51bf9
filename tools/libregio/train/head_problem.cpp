#include "tools/libregio/train/head_problem.hpp"

#include <algorithm>
#include <cmath>

#include "geometry/builder/ops.hpp"
#include "tools/libregio/session/non_finite.hpp"
#include "tools/libregio/tasks/task.hpp"

namespace regio {
namespace {

constexpr const char* kPointFeed = "regio.head_change";
/// A feature that barely stirs in the examples may leap in another, so each variance gains this share of the median
/// one. With 30 photos a class on ResNet-18, that is worth three points.
constexpr double kVarianceFloor = 0.3;
/// A spread below this share of the mean is float32's rounding.
constexpr double kLeastSpread = 1e-6;

double number_in(const Tensor& scalar) { return scalar.to_vector<double>()[0]; }

}  // namespace

HeadProblem::HeadProblem(TrainStep& step, const Objective& objective, const FeatureFolds& folds, bool is_raw,
                         const CancelCheck& cancelled)
    : step_(step),
      objective_(objective),
      folds_(folds),
      cancelled_(cancelled),
      head_(step.tuning().head.value()),
      is_raw_(is_raw),
      trains_bias_(!is_raw && step.recipe().edits.trained.contains(head_.bias)) {
  std::vector<double> variances;
  std::optional<ClassFeatures> replayed;
  if (step.recipe().edits.kept.are_recorded)
    replayed = pooled(read_class_record(step.tuning().network->network().metadata, head_.width));
  for (Moments feature : folds.moments()) {
    if (const size_t k = gains_.size(); replayed) {  // they count as much as the examples, of which there may be one
      const double half_way = (replayed->mean[k] - feature.mean) / 2;
      const double spread = replayed->spread[k];
      feature.squares = feature.squares / 2 + feature.count * (spread * spread / 2 + half_way * half_way);
      feature.mean += half_way;
    }
    centres_.push_back(trains_bias_ ? feature.mean : 0);  // only a bias can make up for that
    const double spread = std::hypot(feature.deviation(), feature.mean - centres_.back());
    gains_.push_back(spread > kLeastSpread * std::abs(feature.mean) ? spread * spread : 0);
    if (gains_.back() > 0) variances.push_back(gains_.back());
  }
  std::ranges::sort(variances);
  // The columns of a table each have their own unit, so a small one is no sign of noise.
  const bool is_learnt = GraphIndex(step.session().network().graph()).producer(head_.features) != nullptr;
  const double floor = is_learnt && !variances.empty() ? kVarianceFloor * variances[variances.size() / 2] : 0;
  for (double& gain : gains_) gain = is_raw ? 1 : gain > 0 ? 1 / std::sqrt(gain + floor) : 0;
}

Values HeadProblem::head_at(const Trace& trace) const {
  const Value stored = trace.bindings.at(head_.weight);
  const auto by_feature = [&](const std::vector<double>& values) {
    return trace.builder.constant(Tensor::of({head_.width}, values).cast(stored.dtype()));
  };
  Value point = cast(trace.bindings.at(kPointFeed), stored.dtype());
  if (const std::vector<int64_t>& absent = step_.recipe().edits.kept.absent; !absent.empty()) {
    std::vector<int64_t> rows;  // the absent classes read one of zeros
    for (int64_t number = 0, next = 0; number < head_.classes; ++number)
      rows.push_back(std::ranges::binary_search(absent, number) ? point.extent(0) : next++);
    point = gather(concat({point, full(trace.builder, {1, point.extent(1)}, 0, point.dtype())}, 0),
                   trace.builder.constant(Tensor::of({head_.classes}, rows)), 0);
  }
  Value change = slice(point, 1, 0, head_.width) * by_feature(gains_);
  // Features that are never negative would otherwise favour a row for any input.
  if (is_raw_) change = change - mean(change, {1}, true);
  const Value weight = head_.classes_first ? reshape(stored, {head_.classes, head_.width})
                                           : transpose(reshape(stored, {head_.width, head_.classes}), {1, 0});
  if (head_.bias.empty()) return {weight + change};
  Value bias = cast(reshape(trace.lower({head_.bias})[0], {head_.classes}), stored.dtype());
  if (trains_bias_) {  // it weighs as much as all features together
    const Value own = reshape(slice(point, 1, head_.width, 1), {head_.classes}) * std::sqrt(head_.width);
    bias = bias + (own - sum(change * by_feature(centres_), {1}, false));
  }
  return {weight + change, bias};
}

Values HeadProblem::as_stored(const Trace& trace, const Values& head) const {
  const auto like = [&](Value value, const std::string& name) {
    return cast(reshape(value, trace.bindings.at(name).shape()), trace.bindings.at(name).dtype());
  };
  Values stored{like(head_.classes_first ? head[0] : transpose(head[0], {1, 0}), head_.weight)};
  if (trains_bias_) stored.push_back(like(head[1], head_.bias));
  return stored;
}

LoweredLoss HeadProblem::lower_loss(Trace& trace) const {
  const Values stored = as_stored(trace, head_at(trace));
  trace.bindings[head_.weight] = stored[0];
  if (trains_bias_) trace.bindings[head_.bias] = stored[1];
  return objective_.lower(trace);
}

Values HeadProblem::loss_and_gradient(Trace& trace) const {
  const Value loss = lower_loss(trace).minimised_sum();
  return {loss, gradients({{loss, trace.builder.scalar(1, loss.dtype())}}, {trace.bindings.at(kPointFeed)})[0]};
}

Tensors HeadProblem::with_point(Tensors feeds, const Point& x) const {
  feeds[kPointFeed] =
      Tensor::borrow(DType::Float32, {solved_rows(step_), head_.width + 1}, const_cast<float*>(x.data()));
  return feeds;
}

std::vector<Tensor> HeadProblem::run(const char* purpose, const Point& x, Tensors feeds,
                                     const Session::Define& define) const {
  return step_.session().run(purpose, with_point(std::move(feeds), x), define, cancelled_);
}

std::string HeadProblem::place_not_finite(const Point& x) const {
  for (const FeatureFolds::Chunk& chunk : folds_.chunks()) {
    std::string place = regio::place_not_finite(step_.session(), with_point(folds_.feeds_of(chunk), x),
                                                [&](Trace& trace) { return loss_and_gradient(trace); });
    if (!place.empty()) return place;
  }
  return {};
}

double HeadProblem::loss(const Point& x, Point& gradient, int left_out) const {
  const Session::Define define = [&](Trace& trace) { return loss_and_gradient(trace); };
  double sum = 0;
  double total = 0;
  std::ranges::fill(gradient, 0);
  for (const FeatureFolds::Chunk& chunk : folds_.chunks()) {
    if (chunk.fold == left_out) continue;
    const std::vector<Tensor> results = run("the head's gradient", x, folds_.feeds_of(chunk), define);
    sum += number_in(results[0]);
    total += chunk.total;
    add_scaled(gradient, 1, results[1].values<float>());
  }
  for (float& slope : gradient) slope /= static_cast<float>(total);
  return sum / total;
}

Evaluation HeadProblem::evaluate(const std::vector<Point>& points) const {
  const auto define = [&](Trace& trace) {
    LoweredLoss loss = lower_loss(trace);
    loss.figures.push_back(loss.minimised_sum());
    return loss.figures;
  };
  const LossTerm& measured = objective_.measured();
  const std::unique_ptr<Metric> metric = task_of(measured.task()).metric(measured);
  Evaluation evaluation;
  double total = 0;
  for (const FeatureFolds::Chunk& chunk : folds_.chunks()) {
    if (chunk.fold >= std::ssize(points)) continue;
    const Tensors feeds = folds_.feeds_of(chunk);
    const std::vector<Tensor> results = run("the head's figures", points[chunk.fold], feeds, define);
    evaluation.loss += number_in(results.back());
    total += chunk.total;
    if (metric) metric->add(objective_.feeds_of_measured(feeds), results);
  }
  for (int fold = 0; fold < std::ssize(points); ++fold) evaluation.examples += folds_.size_of(fold);
  evaluation.loss /= total;
  if (metric) metric->report(step_.recipe().edits.classes, evaluation);
  return evaluation;
}

void HeadProblem::visit_winners(const Point& x, const std::function<void(int64_t, int64_t)>& visit) const {
  const auto define = [&](Trace& trace) {
    const Values head = head_at(trace);
    const Value features = trace.bindings.at(head_.features);
    const Value products = matmul(reshape(features, {features.extent(0), head_.width}), transpose(head[0], {1, 0}));
    const Value scores = head.size() > 1 ? products + head[1] : products;
    const Indices at = indices(scores.shape());
    return Values{extreme(Combine::Max, {at[0]}, {at[1]}, scores(at)).winner};
  };
  for (const FeatureFolds::Chunk& chunk : folds_.chunks()) {
    const auto winners = run("the head's winners", x, folds_.feeds_of(chunk), define)[0].to_vector<int64_t>();
    for (size_t row = 0; row < chunk.positions.size(); ++row) visit(chunk.positions[row], winners[row]);
  }
}

void HeadProblem::apply(const Point& x) const {
  const std::vector<Tensor> stored =
      run("the head's weights", x, {}, [&](Trace& trace) { return as_stored(trace, head_at(trace)); });
  step_.state().weight(head_.weight).write(stored[0]);
  if (trains_bias_) step_.state().weight(head_.bias).write(stored[1]);
}

}  // namespace regio
