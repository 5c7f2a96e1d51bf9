#include "tools/libregio/train/optimizer.hpp"

#include <cmath>
#include <numbers>

#include "core/text.hpp"
#include "geometry/builder/ops.hpp"
#include "geometry/grad/table_gradient.hpp"

namespace regio {
namespace {

constexpr double kFirstMomentDecay = 0.9;
constexpr double kSecondMomentDecay = 0.999;
constexpr double kAdamEpsilon = 1e-8;

/// The elements of `update_scalars`.
enum class UpdateScalar : uint8_t { Rate, CorrectedRate, HeadRate, CorrectedHeadRate, InverseRootCorrection, Applies };
constexpr int64_t kUpdateScalars = 6;

Value scalar_among(Value scalars, UpdateScalar which) { return raster({}, scalars({static_cast<int64_t>(which)})); }

/// Lowers the update of one weight.
class WeightUpdate {
 public:
  WeightUpdate(const ParameterGradient& item, bool is_of_head, Value scalars, Value accepted,
               std::vector<Assignment>& assignments)
      : item_(item), is_of_head_(is_of_head), scalars_(scalars), accepted_(accepted), assignments_(assignments) {}

  void sgd(const Hyperparameters& training, Value g) {
    const Value w = item_.weight;
    if (training.weight_decay > 0) g = g + w * training.weight_decay;
    if (training.momentum > 0) {
      const Value m = moment(0);
      g = assign(m, m * training.momentum + g);
    }
    assign(w, w - g * rate());
  }

  void adamw(const Hyperparameters& training, Value g) {
    const Value w = item_.weight;
    const Value old_mean = moment(0);
    const Value old_square = moment(1);
    const Value mean = assign(old_mean, old_mean * kFirstMomentDecay + g * (1 - kFirstMomentDecay));
    const Value square = assign(old_square, old_square * kSecondMomentDecay + g * g * (1 - kSecondMomentDecay));
    const Value deviation = sqrt(square) * scalar(UpdateScalar::InverseRootCorrection) + kAdamEpsilon;
    const Value decayed = training.weight_decay > 0 ? w * (1.0 - rate() * training.weight_decay) : w;
    assign(w, decayed - mean / deviation * corrected_rate());
  }

 private:
  Value moment(size_t k) const {
    return scalars_.builder().variable(item_.parameter->moments[k], text("{}.moment{}", item_.parameter->name, k + 1));
  }
  Value scalar(UpdateScalar which) const { return cast(scalar_among(scalars_, which), item_.weight.dtype()); }
  Value rate() const { return scalar(is_of_head_ ? UpdateScalar::HeadRate : UpdateScalar::Rate); }
  Value corrected_rate() const {
    return scalar(is_of_head_ ? UpdateScalar::CorrectedHeadRate : UpdateScalar::CorrectedRate);
  }
  Value assign(Value variable, Value updated) {
    assignments_.push_back({variable, select(accepted_, updated, variable)});
    return assignments_.back().value;
  }

  const ParameterGradient& item_;
  bool is_of_head_;
  Value scalars_;
  Value accepted_;
  std::vector<Assignment>& assignments_;
};

double scheduled(double rate, const Stage& stage, int64_t done) {
  if (done < stage.warmup_steps) return rate * static_cast<double>(done + 1) / stage.warmup_steps;
  if (stage.steps == 0 || stage.schedule == Schedule::Constant) return rate;
  if (done >= stage.steps) {
    fail("the schedule's {} steps are over, and the learning rate has fallen to zero; raise TrainOptions::steps",
         stage.steps);
  }
  const double progress = static_cast<double>(done - stage.warmup_steps) / (stage.steps - stage.warmup_steps);
  return rate * (stage.schedule == Schedule::Linear ? 1 - progress : (1 + std::cos(std::numbers::pi * progress)) / 2);
}

}  // namespace

Rates rates_at(const Stage& stage, int64_t done) {
  return {scheduled(stage.learning_rate, stage, done), scheduled(stage.head_rate, stage, done)};
}

Tensor scalars_of_no_update() { return {DType::Float32, {kUpdateScalars}}; }

Tensor update_scalars(const Rates& rates, int64_t number) {
  const double first = 1 - std::pow(kFirstMomentDecay, number);
  const double second = 1 - std::pow(kSecondMomentDecay, number);
  const std::vector<double> all{rates.body,         rates.body / first,    rates.head,
                                rates.head / first, 1 / std::sqrt(second), 1};
  return Tensor::of({kUpdateScalars}, all).cast(DType::Float32);
}

Value squared_norm(Value gradient) {
  if (is_of_few_rows(gradient)) gradient = looked_up_rows(gradient);
  const Indices all = indices(gradient.shape());
  return cast(contract({}, all, gradient(all), gradient(all)), DType::Float32);
}

Value lower_update(const Hyperparameters& training, const Names& head, const std::vector<ParameterGradient>& gradients,
                   Value loss, Value scalars, const std::vector<Assignment>& statistics,
                   std::vector<Assignment>& assignments) {
  Builder& builder = scalars.builder();
  builder.set_phase(Phase::Update);
  builder.set_origin("gradient norm");
  Values squares;
  for (const ParameterGradient& item : gradients) squares.push_back(reshape(item.squared_norm, {1}));
  const Value total = sum(concat(squares, 0), {0}, false);
  const Value is_finite = logical_and(less(total, INFINITY), less(abs(loss), INFINITY));
  const Value accepted = logical_and(is_finite, less(0.0, scalar_among(scalars, UpdateScalar::Applies)));
  const Value shrink = minimum(training.clip_norm / (sqrt(total) + 1e-6), 1.0);

  const auto update = [&](const ParameterGradient& item, Value g) {
    builder.set_origin(text("update of \"{}\"", item.parameter->name));
    if (training.clip_norm > 0) g = g * cast(shrink, g.dtype());
    WeightUpdate weight(item, head.contains(item.parameter->name), scalars, accepted, assignments);
    if (training.optimizer == Optimizer::Sgd) {
      weight.sgd(training, g);
    } else {
      weight.adamw(training, g);
    }
  };
  // A table's gradient takes its full size only once the others are gone.
  for (const ParameterGradient& item : gradients) {
    if (!is_of_few_rows(item.gradient)) update(item, item.gradient);
  }
  for (const ParameterGradient& item : gradients) {
    if (is_of_few_rows(item.gradient)) update(item, scattered_again(item.gradient));
  }
  builder.set_origin("update of the statistics");
  for (const auto& [statistic, next] : statistics)
    assignments.push_back({statistic, select(accepted, next, statistic)});
  return total;
}

}  // namespace regio
