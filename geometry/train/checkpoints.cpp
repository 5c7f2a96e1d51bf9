#include "geometry/train/checkpoints.hpp"

#include <algorithm>
#include <cmath>

#include "core/text.hpp"
#include "geometry/train/export.hpp"
#include "schema/checksum.hpp"

namespace regio {
namespace {

/// Of the tensors and settings below. The container has a version of its own.
constexpr const char* kStateVersion = "1";

constexpr std::pair<const char*, int64_t Progress::*> kProgressCounters[] = {
    {"step", &Progress::step},
    {"skipped", &Progress::skipped},
    {"skipped_in_a_row", &Progress::skipped_in_a_row},
    {"validated_step", &Progress::validated_step},
    {"best_step", &Progress::best_step},
    {"validations_since_best", &Progress::validations_since_best},
};

std::string model_fingerprint(const Training& training) {
  const TunedNetwork& tuned = training.prepared.network->tuned();
  uint64_t sum = fingerprint(*tuned.source);
  // Frozen weights that differ from the file's. Those that train are in the checkpoint.
  for (const WeightChoice& weight : training.prepared.choice.weights) {
    if (weight.trains || !tuned.changed_weights.contains(weight.name)) continue;
    sum = checksum(bytes_of(tuned.network.graph.initializers.at(weight.name)), sum);
  }
  return text("{:016x}", sum);
}

/// Everything that decides the result of a run. A message quotes the key of the setting that differs.
Metadata identity_of(const Training& training) {
  const TrainOptions& options = training.options;
  const Recipe& recipe = training.learner.recipe();
  std::string weights;
  for (const Parameter& parameter : training.learner.parameters()) {
    weights += key_of({parameter.name, to_string(parameter.weight->shape())});
  }
  std::string loss = text("{} {} {} {} {}", static_cast<int>(options.loss.kind), training.prepared.end.output,
                          options.loss.label_smoothing, options.loss.ignore_index, options.loss.balance_classes);
  for (const double weight : options.loss.class_weights) loss += text(" {}", weight);
  return {
      {"model", model_fingerprint(training)},
      {"choice of weights", text("{:016x}", checksum(weights))},
      {"list of classes", text("{:016x}", checksum(key_of(training.prepared.classes)))},
      {"loss", loss},
      {"optimizer", recipe.optimizer == Optimizer::Sgd ? "sgd" : "adamw"},
      {"learning rate", text("{} (new head x{})", recipe.learning_rate, recipe.new_head_boost)},
      {"momentum", text("{}", recipe.momentum)},
      {"weight decay", text("{}", recipe.weight_decay)},
      {"clipping norm", text("{}", recipe.clip_norm)},
      {"schedule", text("{} {}", static_cast<int>(recipe.schedule), recipe.warmup_steps.value_or(-1))},
      {"batch size", text("{}", options.batch_size)},
      {"length", text("{} epochs, {} steps", options.epochs, options.steps)},
      {"seed", text("{}{}", options.seed, options.shuffle ? "" : ", not shuffled")},
      {"LoRA alpha", text("{}", options.lora.alpha.value_or(2.0 * options.lora.rank))},
      {"validation",
       text("split {}, patience {}, keep best {}", options.validation_split, options.patience, options.keep_best)},
  };
}

std::string moment_name(const Parameter& parameter, size_t k) { return text("moment{}/{}", k + 1, parameter.name); }

const Tensor& stored_tensor(const TensorFile& file, const std::string& name, DType type, const Shape& shape) {
  const auto found = file.tensors.find(name);
  if (found == file.tensors.end() || found->second.dtype() != type || found->second.shape() != shape) {
    fail("the checkpoint is damaged: it lacks \"{}\" as {} {}", name, to_string(type), to_string(shape));
  }
  return found->second;
}

}  // namespace

Checkpoints::Checkpoints(const std::string& directory, const Training& training, const std::string& data)
    : path_(directory), directory_(directory), identity_(identity_of(training)), found_(directory_.load()) {
  if (!found_) return;
  Metadata& stored = found_->metadata;
  const char* way_out = "It is left as it is: use another directory, or remove this one to start again";
  if (stored["state version"] != kStateVersion) {
    fail("the checkpoint in {} has state version \"{}\", which this regio cannot read. {}", path_,
         stored["state version"], way_out);
  }
  if (stored["model"] != identity_["model"]) fail("the checkpoint in {} is of another model. {}", path_, way_out);
  for (const auto& [setting, value] : identity_) {
    if (stored[setting] == value) continue;
    fail("the checkpoint in {} is of another recipe: its {} is \"{}\", not \"{}\". {}", path_, setting, stored[setting],
         value, way_out);
  }
  if (!data.empty() && stored["data"] != data)
    fail("the checkpoint in {} was made with other data. {}", path_, way_out);
}

int64_t Checkpoints::counter(const char* name) const {
  const int64_t number = stored_tensor(*found_, text("count/{}", name), DType::Int64, {}).values<int64_t>()[0];
  if (number < -1) fail("the checkpoint is damaged: its {} is {}", name, number);
  return number;
}

std::optional<int64_t> Checkpoints::found_step() const {
  return found_ ? std::optional(counter("step")) : std::nullopt;
}

void Checkpoints::suggest_split(Training& training) const {
  const int64_t budget = training.options.memory_budget_bytes;
  if (budget == 0 || training.split.fixed || counter("memory_budget") != budget) return;
  training.resumed_split = Split{std::max<int64_t>(counter("micro_batch"), 0), false, counter("micro_batch") > 0};
}

void Checkpoints::restore(Training& training) const {
  const TensorFile& file = *found_;
  Progress progress;
  for (const auto& [name, member] : kProgressCounters) progress.*member = counter(name);
  if (progress.step < 0) fail("the checkpoint is damaged: its step is negative");
  const int64_t updates = counter("updates");
  const std::span<double> losses = stored_tensor(file, "validation", DType::Float64, {4}).values<double>();
  progress.best_loss = losses[0];
  if (losses[1] > 0) progress.before = {static_cast<int64_t>(losses[1]), losses[2]};
  if (losses[1] > 0 && !std::isnan(losses[3])) progress.before->accuracy = losses[3];
  progress.data = file.metadata.contains("data") ? file.metadata.at("data") : "";
  progress.of_fit = !progress.data.empty();

  const auto like = [&](const std::string& name, const Variable& variable) -> const Tensor& {
    return stored_tensor(file, name, variable.dtype(), variable.shape());
  };
  const std::vector<Parameter>& parameters = training.learner.parameters();
  std::vector<std::pair<Variable*, const Tensor*>> contents;  // all are found before any is written
  for (const Parameter& parameter : parameters) {
    contents.emplace_back(parameter.weight.get(), &like("weight/" + parameter.name, *parameter.weight));
    for (size_t k = 0; k < parameter.moments.size(); ++k) {
      contents.emplace_back(parameter.moments[k].get(), &like(moment_name(parameter, k), *parameter.weight));
    }
  }
  training.best.clear();
  if (file.tensors.contains("best/" + parameters[0].name)) {
    Tensor previous;
    training.best.keep(parameters, [&](const Parameter& parameter) {
      file.release_pages(previous);
      return previous = like("best/" + parameter.name, *parameter.weight);
    });
    file.release_pages(previous);
  }
  for (const auto& [variable, tensor] : contents) {
    variable->write(*tensor);
    file.release_pages(*tensor);
  }
  training.mark_resident(true);
  training.progress = std::move(progress);
  training.updates = updates;
}

void Checkpoints::save(const Training& training) {
  found_.reset();
  const Progress& progress = training.progress;
  PendingTensors tensors;
  const auto count = [&](const char* name, int64_t number) {
    tensors.push_back(pending(text("count/{}", name), Tensor::of<int64_t>({}, {number})));
  };
  for (const auto& [name, member] : kProgressCounters) count(name, progress.*member);
  count("updates", training.updates);
  count("memory_budget", training.options.memory_budget_bytes);
  count("micro_batch", training.split.micro_batch);
  const Evaluation before = progress.before.value_or(Evaluation{});
  tensors.push_back(
      pending("validation", Tensor::of<double>({4}, {progress.best_loss, static_cast<double>(before.examples),
                                                     before.loss, before.accuracy.value_or(NAN)})));

  for (const Parameter& parameter : training.learner.parameters()) {
    const auto add = [&](std::string name, std::function<Tensor()> fetch) {
      tensors.push_back({std::move(name), parameter.weight->dtype(), parameter.weight->shape(), std::move(fetch)});
    };
    add("weight/" + parameter.name, [&] { return finite_weight(parameter); });
    for (size_t k = 0; k < parameter.moments.size(); ++k) {
      add(moment_name(parameter, k), [&parameter, k] { return peek(*parameter.moments[k]); });
    }
    if (!training.best.empty()) add("best/" + parameter.name, [&] { return training.best.read(parameter); });
  }
  Metadata metadata = identity_;
  metadata["state version"] = kStateVersion;
  metadata["data"] = progress.data;
  directory_.save(tensors, metadata);
}

}  // namespace regio
