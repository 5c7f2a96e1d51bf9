#include "tools/libregio/recipe/recipe.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/arithmetic.hpp"

namespace regio {

Recipe::Recipe(const TrainOptions& options, const Tuning& tuning)
    : optimizer(options.optimizer),
      learning_rate(options.learning_rate.value_or(optimizer == Optimizer::Sgd ? 1e-2 : 1e-3)),
      new_head(tuning.new_head),
      momentum(options.momentum),
      weight_decay(options.weight_decay.value_or(optimizer == Optimizer::Sgd ? 0 : 0.01)),
      clip_norm(options.clip_norm.value_or(options.schedule == Schedule::Auto ? 1 : 0)),
      schedule(options.schedule),
      warmup_steps(options.warmup_steps) {
  if (!tuning.kept.absent.empty()) weight_decay = options.weight_decay.value_or(0);  // or the kept rows would shrink
  if (options.learning_rate) return;
  if (tuning.changes_backbone) learning_rate /= 10;
  // A head that starts from nothing has far to go, and a default run has few steps.
  constexpr double kNewHeadRate = 1e-2;
  new_head_boost = std::round(kNewHeadRate / learning_rate);
}

double Recipe::rate_at(int64_t done, int64_t total) const {
  const int64_t warmup = warmup_steps.value_or(schedule == Schedule::Auto ? total / 10 : 0);
  if (done < warmup) return learning_rate * static_cast<double>(done + 1) / warmup;
  if (total == 0 || schedule == Schedule::Constant) return learning_rate;
  if (done >= total)
    fail("the schedule's {} steps are over, and the learning rate has fallen to zero; raise TrainOptions::steps",
         total);
  const double progress = static_cast<double>(done - warmup) / (total - warmup);
  return learning_rate *
         (schedule == Schedule::Linear ? 1 - progress : (1 + std::cos(std::numbers::pi * progress)) / 2);
}

int64_t total_steps(const TrainOptions& options, int64_t steps_per_epoch) {
  if (options.steps > 0) return options.steps;
  constexpr int64_t kEnoughSteps = 150;
  const int64_t suited = std::clamp<int64_t>(ceil_div(kEnoughSteps, steps_per_epoch), 3, 50);
  return checked_mul(options.epochs > 0 ? options.epochs : suited, steps_per_epoch);
}

}  // namespace regio
