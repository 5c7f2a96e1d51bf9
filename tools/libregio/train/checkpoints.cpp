#include "tools/libregio/train/checkpoints.hpp"

#include <algorithm>
#include <cmath>

#include "core/os/file.hpp"
#include "core/text.hpp"
#include "schema/checksum.hpp"
#include "tools/libregio/edit/export/export.hpp"
#include "tools/libregio/recipe/options.hpp"

namespace regio {
namespace {

/// Of the tensors and settings below. The container has a version of its own.
constexpr const char* kStateVersion = "2";
/// It has the same parts, but was made under other defaults.
constexpr const char* kFirstStateVersion = "1";

constexpr std::pair<const char*, int64_t Progress::*> kProgressCounters[] = {
    {"step", &Progress::step},
    {"skipped", &Progress::skipped},
    {"skipped_in_a_row", &Progress::skipped_in_a_row},
    {"validated_step", &Progress::validated_step},
    {"best_step", &Progress::best_step},
    {"validations_since_best", &Progress::validations_since_best},
};

std::string model_fingerprint(const Tuning& tuning) {
  const TunedNetwork& tuned = tuning.network->tuned();
  uint64_t sum = fingerprint(*tuned.source);
  // Frozen weights that differ from the file's. Those that train are in the checkpoint.
  for (const WeightChoice& weight : tuning.weights) {
    const bool is_saved = weight.trains || tuning.statistics.contains(weight.name);
    if (is_saved || !tuned.changed_weights.contains(weight.name)) continue;
    sum = checksum(bytes_of(tuned.network.graph.initializers.at(weight.name)), sum);
  }
  return text("{:016x}", sum);
}

/// The options that the table gives a key, by that key.
Metadata keyed_options(const TrainOptions& options) {
  Metadata values;
  for (const TrainOption& option : train_option_table()) {
    if (option.recipe_key != nullptr) values[option.recipe_key] = option_text(option, options);
  }
  return values;
}

/// Everything that decides the result of a run: those options, and what the others have come to mean for this model.
/// A message quotes the key of the setting that differs.
Metadata identity_of(const TrainStep& step) {
  const Tuning& tuning = step.tuning();
  const TrainOptions& options = step.options();
  const Recipe& recipe = step.recipe();
  std::string weights;
  for (const Parameter& parameter : step.state().parameters) {
    weights += key_of({parameter.name, to_string(parameter.weight->shape())});
  }
  std::string loss = text("{} {} {} {} {}", static_cast<int>(options.loss.kind), tuning.output,
                          options.loss.label_smoothing, options.loss.ignore_index, options.loss.balance_classes);
  for (const double weight : options.loss.class_weights) loss += text(" {}", weight);
  loss += own_loss_identity(options.loss);
  Metadata identity{
      {"model", model_fingerprint(tuning)},
      {"choice of weights", text("{:016x}", checksum(weights))},
      {"list of classes", text("{:016x}", checksum(key_of(tuning.classes)))},
      {"loss", loss},
      {"learning rate", text("{} (new head x{})", recipe.learning_rate, recipe.new_head_boost)},
      {"weight decay", text("{}", recipe.weight_decay)},
      {"clipping norm", text("{}", recipe.clip_norm)},
      {"schedule", text("{} {}", static_cast<int>(recipe.schedule), recipe.warmup_steps.value_or(-1))},
      {"length", text("{} epochs, {} steps", options.epochs, options.steps)},
      {"seed", text("{}{}", options.seed, options.shuffle ? "" : ", not shuffled")},
      {"LoRA alpha", text("{}", options.lora.alpha.value_or(2.0 * options.lora.rank))},
      {"validation",
       text("split {}, patience {}, keep best {}", options.validation_split, options.patience, options.keep_best)},
  };
  identity.merge(keyed_options(options));
  return identity;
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

std::optional<Names> weights_of_first_release(const std::string& directory) {
  if (directory.empty() || !path_status(directory)) return std::nullopt;
  std::optional<TensorFile> file = CheckpointDirectory(directory).load();
  if (!file || file->metadata["state version"] != kFirstStateVersion) return std::nullopt;
  constexpr std::string_view kPrefix = "weight/";
  Names names;
  for (const auto& [name, tensor] : file->tensors) {
    if (name.starts_with(kPrefix)) names.insert(name.substr(kPrefix.size()));
  }
  return names;
}

Checkpoints::Checkpoints(const std::string& directory, const TrainStep& step, const std::string& data)
    : path_(directory),
      directory_(directory),
      identity_(identity_of(step)),
      found_(directory_.load()),
      version_(step.tuning().follows_first_release ? kFirstStateVersion : kStateVersion) {
  if (!found_) return;
  Metadata& stored = found_->metadata;
  stored.merge(keyed_options({}));  // options that came after it
  const char* way_out =
      "It is left as it is: set TrainOptions::checkpoint_directory to another directory, or remove this one to start "
      "again";
  if (stored["state version"] != kStateVersion && stored["state version"] != kFirstStateVersion) {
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

MemoryChoice Checkpoints::memory_choice() const {
  MemoryChoice choice{counter("memory_budget"), std::max<int64_t>(counter("micro_batch"), 0)};
  if (!found_->tensors.contains("count/arena_target")) return choice;  // the first release had no more
  choice.arena_target_bytes = counter("arena_target");
  choice.skips_cache = counter("skips_cache") > 0;
  return choice;
}

void Checkpoints::restore(TrainState& state) const {
  const TensorFile& file = *found_;
  Progress progress;
  for (const auto& [name, member] : kProgressCounters) progress.*member = counter(name);
  if (progress.step < 0) fail("the checkpoint is damaged: its step is negative");
  const int64_t updates = counter("updates");
  std::optional<int64_t> given_weights;
  if (file.tensors.contains("count/given_weights")) given_weights = counter("given_weights");
  const std::span<double> losses = stored_tensor(file, "validation", DType::Float64, {4}).values<double>();
  progress.best_loss = losses[0];
  if (losses[1] > 0) progress.before = {static_cast<int64_t>(losses[1]), losses[2]};
  if (losses[1] > 0 && !std::isnan(losses[3])) progress.before->accuracy = losses[3];
  if (progress.before && file.tensors.contains("iou")) {
    progress.before->iou = stored_tensor(file, "iou", DType::Float64, {}).values<double>()[0];
  }
  progress.data = file.metadata.contains("data") ? file.metadata.at("data") : "";
  progress.of_fit = !progress.data.empty();

  const auto like = [&](const std::string& name, const Variable& variable) -> const Tensor& {
    return stored_tensor(file, name, variable.dtype(), variable.shape());
  };
  const std::vector<Parameter>& parameters = state.parameters;
  std::vector<std::pair<Variable*, const Tensor*>> contents;  // all are found before any is written
  for (const Parameter& parameter : parameters) {
    contents.emplace_back(parameter.weight.get(), &like("weight/" + parameter.name, *parameter.weight));
    for (size_t k = 0; k < parameter.moments.size(); ++k) {
      contents.emplace_back(parameter.moments[k].get(), &like(moment_name(parameter, k), *parameter.weight));
    }
  }
  state.best.clear();
  if (file.tensors.contains("best/" + parameters[0].name)) {
    Tensor previous;
    state.best.keep(parameters, [&](const Parameter& parameter) {
      file.release_pages(previous);
      return previous = like("best/" + parameter.name, *parameter.weight);
    });
    file.release_pages(previous);
  }
  for (const auto& [variable, tensor] : contents) {
    variable->write(*tensor);
    file.release_pages(*tensor);
  }
  state.progress = std::move(progress);
  state.updates = updates;
  state.given_weights = given_weights;
}

void Checkpoints::save(const TrainState& state) {
  found_.reset();
  const Progress& progress = state.progress;
  PendingTensors tensors;
  const auto count = [&](const char* name, int64_t number) {
    tensors.push_back(pending(text("count/{}", name), Tensor::of<int64_t>({}, {number})));
  };
  for (const auto& [name, member] : kProgressCounters) count(name, progress.*member);
  count("updates", state.updates);
  if (state.given_weights) count("given_weights", *state.given_weights);
  const MemoryChoice memory = state.memory.value_or(MemoryChoice{});
  count("memory_budget", memory.budget_bytes);
  count("micro_batch", memory.micro_batch);
  count("arena_target", memory.arena_target_bytes);
  count("skips_cache", memory.skips_cache ? 1 : 0);
  const Evaluation before = progress.before.value_or(Evaluation{});
  tensors.push_back(
      pending("validation", Tensor::of<double>({4}, {progress.best_loss, static_cast<double>(before.examples),
                                                     before.loss, before.accuracy.value_or(NAN)})));
  if (before.iou) tensors.push_back(pending("iou", Tensor::of<double>({}, {*before.iou})));

  for (const Parameter& parameter : state.parameters) {
    const auto add = [&](std::string name, std::function<Tensor()> fetch) {
      tensors.push_back({std::move(name), parameter.weight->dtype(), parameter.weight->shape(), std::move(fetch)});
    };
    add("weight/" + parameter.name, [&] { return finite_weight(parameter.name, *parameter.weight); });
    for (size_t k = 0; k < parameter.moments.size(); ++k) {
      add(moment_name(parameter, k), [&parameter, k] { return parameter.moments[k]->peek(); });
    }
    if (!state.best.empty()) add("best/" + parameter.name, [&] { return state.best.read(parameter); });
  }
  Metadata metadata = identity_;
  metadata["state version"] = version_;
  metadata["data"] = progress.data;
  directory_.save(tensors, metadata);
}

}  // namespace regio
