#include "geometry/train/recipe.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/arithmetic.hpp"

namespace regio {
namespace {

constexpr double kLargeNumber = 1e30;

void require_within(const char* what, double number, double low, double high = kLargeNumber) {
  if (number >= low && number <= high) return;
  if (high == kLargeNumber) fail("{} is {}, but must be finite and at least {}", what, number, low);
  fail("{} is {}, but must lie between {} and {}", what, number, low, high);
}

}  // namespace

void check_options(const LossOptions& options) {
  require_within("the label smoothing", options.label_smoothing, 0, 1);
  for (const double weight : options.class_weights) require_within("a class weight", weight, 0);
  if (options.balance_classes && !options.class_weights.empty()) fail("give class weights or balance them, not both");
}

void check_options(const TrainOptions& options) {
  check_options(options.loss);
  require_within("the learning rate", options.learning_rate.value_or(0), 0);
  require_within("the momentum", options.momentum, 0, 1);
  require_within("the weight decay", options.weight_decay.value_or(0), 0);
  require_within("the number of warm-up steps", options.warmup_steps.value_or(0), 0);
  require_within("the clipping norm", options.clip_norm.value_or(0), 0);
  require_within("the batch size", options.batch_size, 1, 1e9);
  require_within("the number of epochs", options.epochs, 0);
  require_within("the number of steps", options.steps, 0);
  require_within("the number of last layers", options.train.last_layers, 0);
  require_within("the LoRA rank", options.lora.rank, 0, 4096);
  require_within("the LoRA alpha", options.lora.alpha.value_or(0), 0);
  require_within("the number of classes", options.head_classes, 0, 1 << 24);
  require_within("the validation split", options.validation_split, 0, 1);
  require_within("the patience", options.patience, 0);
  require_within("the memory budget", options.memory_budget_bytes, 0);
  require_within("the number of steps between checkpoints", options.checkpoint_every, 0);
  require_within("the number of threads", options.threads, 0);
  if (options.epochs > 0 && options.steps > 0) fail("give a number of epochs or of steps, not both");
  if (options.momentum > 0 && options.optimizer != Optimizer::Sgd) fail("momentum applies to SGD, not to AdamW");
  if (options.lora.rank == 0 && (options.lora.alpha || !options.lora.pattern.empty())) fail("LoRA needs a rank");
}

Recipe::Recipe(const TrainOptions& options, bool changes_backbone)
    : optimizer(options.optimizer),
      learning_rate(options.learning_rate.value_or(optimizer == Optimizer::Sgd ? 1e-2 : 1e-3)),
      momentum(options.momentum),
      weight_decay(options.weight_decay.value_or(optimizer == Optimizer::Sgd ? 0 : 0.01)),
      clip_norm(options.clip_norm.value_or(options.schedule == Schedule::Auto ? 1 : 0)),
      schedule(options.schedule),
      warmup_steps(options.warmup_steps) {
  if (options.learning_rate) return;
  if (changes_backbone) learning_rate /= 10;
  // A head that starts from nothing has far to go, and a default run has few steps.
  constexpr double kNewHeadRate = 1e-2;
  new_head_boost = std::round(kNewHeadRate / learning_rate);
}

double Recipe::rate_at(int64_t done, int64_t total) const {
  const int64_t warmup = warmup_steps.value_or(schedule == Schedule::Auto ? total / 10 : 0);
  if (done < warmup) return learning_rate * static_cast<double>(done + 1) / warmup;
  if (total == 0 || schedule == Schedule::Constant) return learning_rate;
  if (done >= total) fail("the schedule's {} steps are over, and the learning rate has fallen to zero", total);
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
