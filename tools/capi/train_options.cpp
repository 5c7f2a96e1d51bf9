#include "train_options.hpp"

namespace regio::capi {
namespace {

template <class Choice>
Choice chosen(int64_t number, std::initializer_list<Choice> choices, const char* option) {
  if (number < 0 || number >= std::ssize(choices)) {
    refuse(std::string(option) + " has the unknown value " + std::to_string(number));
  }
  return choices.begin()[number];
}

template <class Number>
std::optional<Number> unless_auto(Number number) {
  return number == static_cast<Number>(REGIO_AUTO) ? std::nullopt : std::optional(number);
}

LossOptions loss_options_of(const regio_train_options& options) {
  if (options.class_weight_count > 0) required(options.class_weights, "class_weights");
  return {.kind = chosen(options.loss,
                         {Loss::Auto, Loss::CrossEntropy, Loss::MeanSquaredError, Loss::BinaryCrossEntropy}, "loss"),
          .output = text_or_empty(options.loss_output),
          .label_smoothing = options.label_smoothing,
          .ignore_index = options.ignore_index,
          .class_weights = std::vector(options.class_weights, options.class_weights + options.class_weight_count),
          .balance_classes = options.balance_classes != 0};
}

}  // namespace

regio_train_options default_train_options() {
  const TrainOptions options;
  return {.ignore_index = options.loss.ignore_index,
          .learning_rate = REGIO_AUTO,
          .weight_decay = REGIO_AUTO,
          .warmup_steps = REGIO_AUTO,
          .clip_norm = REGIO_AUTO,
          .batch_size = options.batch_size,
          .shuffle = options.shuffle,
          .lora_alpha = REGIO_AUTO,
          .patience = options.patience,
          .keep_best = options.keep_best,
          .cache_frozen_prefix = options.cache_frozen_prefix};
}

TrainOptions train_options_of(const regio_train_options& options) {
  TrainOptions result;
  result.loss = loss_options_of(options);
  result.optimizer = chosen(options.optimizer, {Optimizer::AdamW, Optimizer::Sgd}, "optimizer");
  result.learning_rate = unless_auto(options.learning_rate);
  result.momentum = options.momentum;
  result.weight_decay = unless_auto(options.weight_decay);
  result.schedule =
      chosen(options.schedule, {Schedule::Auto, Schedule::Constant, Schedule::Cosine, Schedule::Linear}, "schedule");
  result.warmup_steps = unless_auto(options.warmup_steps);
  result.clip_norm = unless_auto(options.clip_norm);
  result.batch_size = options.batch_size;
  result.epochs = options.epochs;
  result.steps = options.steps;
  result.shuffle = options.shuffle != 0;
  result.seed = options.seed;
  result.train = {text_or_empty(options.train_pattern), options.train_head != 0, options.train_biases != 0,
                  options.train_last_layers};
  result.lora = {options.lora_rank, unless_auto(options.lora_alpha), text_or_empty(options.lora_pattern)};
  result.head_classes = options.head_classes;
  result.head_change =
      chosen(options.head_change, {HeadChange::Auto, HeadChange::Replace, HeadChange::Grow, HeadChange::Attach},
             "head_change");
  result.validation_split = options.validation_split;
  result.patience = options.patience;
  result.keep_best = options.keep_best != 0;
  result.memory_budget_bytes = options.memory_budget_bytes;
  result.cache_frozen_prefix = options.cache_frozen_prefix != 0;
  result.scratch_directory = text_or_empty(options.scratch_directory);
  result.checkpoint_directory = text_or_empty(options.checkpoint_directory);
  result.checkpoint_every = options.checkpoint_every;
  result.threads = thread_count(options.threads);
  return result;
}

}  // namespace regio::capi

void regio_train_options_init(regio_train_options* options, size_t struct_size) {
  regio::capi::write_sized(regio::capi::default_train_options(), options, struct_size);
}
