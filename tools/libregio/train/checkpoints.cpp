#include "tools/libregio/train/checkpoints.hpp"

#include <algorithm>
#include <cmath>

#include "core/parts.hpp"
#include "core/text.hpp"
#include "schema/checksum.hpp"
#include "schema/onnx/onnx_source.hpp"
#include "tools/libregio/edit/export/export.hpp"
#include "tools/libregio/recipe/options.hpp"

namespace regio {
namespace {

/// Of the tensors and settings below. The container has a version of its own.
constexpr const char* kStateVersion = "3";
constexpr const char* kRecipeKey = "recipe";
constexpr const char* kSummaryKey = "summary";
constexpr const char* kModelKey = "model";
constexpr const char* kClassesKey = "classes of the data";
constexpr const char* kCallersLossKey = "loss";

constexpr std::pair<const char*, int64_t Progress::*> kProgressCounters[] = {
    {"step", &Progress::step},
    {"stage", &Progress::stage},
    {"stage_start", &Progress::stage_start},
    {"skipped", &Progress::skipped},
    {"skipped_in_a_row", &Progress::skipped_in_a_row},
    {"validated_step", &Progress::validated_step},
    {"best_step", &Progress::best_step},
    {"validations_since_best", &Progress::validations_since_best},
};

/// Of the first validation. Each is stored only if it is set.
constexpr std::pair<const char*, std::optional<double> Evaluation::*> kOptionalFigures[] = {
    {"iou", &Evaluation::iou},
    {"rmse", &Evaluation::rmse},
    {"mae", &Evaluation::mae},
    {"guess_accuracy", &Evaluation::guess_accuracy},
    {"guess_rmse", &Evaluation::guess_rmse},
};

/// Of the file, and of what an adapter or an earlier fit has changed in it.
std::string model_fingerprint(const TunedNetwork& base) {
  uint64_t sum = fingerprint(*base.source);
  for (const std::string& name : base.changed_weights) {
    sum = checksum(bytes_of(base.network.graph.initializers.at(name)), checksum(name, sum));
  }
  for (const LoraSite& site : base.adapters) sum = checksum(text("{}", site.scale), sum);
  return text("{:016x}", sum);
}

std::string classes_fingerprint(const ClassNames& names) { return text("{:016x}", checksum(key_of(names))); }

/// Whether another value of the option asks for another run. Where and on what a run computes may change. The
/// precision is compared with the recipe's instead, since a run that is resumed without one keeps its own.
bool shapes_run(const TrainOption& option) {
  const std::string_view name = option.name;
  return option.group != TrainOption::Group::Device && option.values != TrainOption::Values::Path &&
         name != "threads" && name != "memory_budget_bytes" && name != "record_classes" && name != "precision";
}

/// An option that was left as it is has a key of its own. It matches that value, and whatever the default is then.
std::string option_key(const TrainOption& option, bool is_given) {
  return text("{} {}", is_given ? "option" : "default", option.name);
}

/// What was asked for, and not what it came to mean: so a default may change between the runs.
Metadata identity_of(const Request& request) {
  Metadata identity{{kModelKey, model_fingerprint(request.base->tuned())},
                    {kClassesKey, classes_fingerprint(request.data_classes)},
                    {kCallersLossKey, callers_loss_identity(request.options.loss)}};
  for (const TrainOption& option : train_option_table()) {
    const std::string value = option_text(option, request.options);
    if (shapes_run(option)) identity[option_key(option, value != option_text(option, {}))] = value;
  }
  return identity;
}

/// Empty where there is none.
std::string entry_of(const Metadata& metadata, const std::string& key) {
  return metadata.contains(key) ? metadata.at(key) : "";
}

std::string changed_option(const TrainOption& option, const std::string& before, const std::string& now) {
  return text("is of another recipe: {} was \"{}\", and is now \"{}\"", option.field, before, now);
}

std::optional<std::string> changed_precision(const Recipe& stored, const TrainOptions& asked) {
  const Precision before = stored.training.precision;
  if (!kMixedPart.is_built || asked.precision.value_or(before) == before) return std::nullopt;
  const TrainOption& option = option_named("precision");
  return changed_option(option, option_text(option, {.precision = before}), option_text(option, asked));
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

int64_t stored_count(const TensorFile& file, const char* name) {
  const int64_t number = stored_tensor(file, text("count/{}", name), DType::Int64, {}).values<int64_t>()[0];
  if (number < -1) fail("the checkpoint is damaged: its {} is {}", name, number);
  return number;
}

std::string callers_loss_identity(const LossOptions& options) {
  if (!options.file.empty()) return text("file {:016x}", fingerprint(*read_onnx_file(options.file, {}).source));
  return options.rule ? "rule" : "";
}

Checkpoints::Checkpoints(const std::string& directory, const Request& request, const Backend& backend)
    : path_(directory), directory_(directory), identity_(identity_of(request)), found_(directory_.load()) {
  if (found_) mismatch_ = read_recipe(request, backend);
  if (recipe_ && !mismatch_) mismatch_ = changed_precision(*recipe_, request.options);
  if (mismatch_) recipe_.reset();
}

std::optional<std::string> Checkpoints::read_recipe(const Request& request, const Backend& backend) {
  Metadata& stored = found_.value().metadata;
  const std::string version = stored[kStateVersionKey];
  if (version == "1" || version == "2") return migrate(*found_, request, backend, recipe_.emplace());
  if (version != kStateVersion) return text("has state version \"{}\", which this regio cannot read", version);
  if (stored[kModelKey] != identity_[kModelKey]) return "is of another model, or of another adapter on it";
  if (stored[kCallersLossKey] != identity_[kCallersLossKey]) return "is of another recipe: its loss is another";
  for (const TrainOption& option : train_option_table()) {
    const std::string given = option_key(option, true);
    if (!stored.contains(given) && !identity_.contains(given)) continue;
    const auto value_in = [&](const Metadata& values) {
      return entry_of(values, option_key(option, values.contains(given)));
    };
    if (value_in(stored) == value_in(identity_)) continue;
    return changed_option(option, value_in(stored), value_in(identity_));
  }
  try {
    recipe_ = recipe_from_json(stored[kRecipeKey]);
  } catch (const Error& error) {
    return text("has a recipe that cannot be read: {}", error.what());
  }
  const bool has_other_classes = !request.data_classes.empty() && request.data_classes != recipe_->edits.classes &&
                                 stored[kClassesKey] != identity_[kClassesKey];
  if (has_other_classes) return "was made with other data, whose list of classes differs";
  identity_[kClassesKey] = stored[kClassesKey];
  return std::nullopt;
}

void Checkpoints::require_compatible(const std::string& data, const Edits* edits) const {
  const bool has_other_edits = edits != nullptr && recipe_ && recipe_->edits != *edits;
  const bool has_other_data = found_ && !data.empty() && entry_of(found_->metadata, kDataKey) != data;
  if (!mismatch_ && !has_other_data && !has_other_edits) return;
  fail(
      "the checkpoint in {} {}. It is left as it is: set TrainOptions::checkpoint_directory to another directory, or "
      "remove this one to start again",
      path_,
      mismatch_.value_or(has_other_edits ? "is of another recipe: it has another head, or other weights train in it"
                                         : "was made with other data"));
}

Progress Checkpoints::progress() const {
  const TensorFile& file = found_.value();
  Progress progress;
  for (const auto& [name, member] : kProgressCounters) progress.*member = stored_count(file, name);
  const bool is_in_a_stage = progress.stage >= 0 && progress.stage < std::ssize(recipe_.value().stages);
  if (!is_in_a_stage || progress.stage_start < 0 || progress.stage_steps() < 0)
    fail("the checkpoint is damaged: its step lies in no stage");
  const std::span<double> losses = stored_tensor(file, "validation", DType::Float64, {4}).values<double>();
  const auto number = [&](const char* name) {
    return stored_tensor(file, name, DType::Float64, {}).values<double>()[0];
  };
  progress.best_loss = losses[0];
  progress.summary = entry_of(file.metadata, kSummaryKey);
  if (losses[1] > 0) {
    Evaluation& before = progress.before.emplace(Evaluation{static_cast<int64_t>(losses[1]), losses[2]});
    if (!std::isnan(losses[3])) before.accuracy = losses[3];
    for (const auto& [name, figure] : kOptionalFigures) {
      if (file.tensors.contains(name)) before.*figure = number(name);
    }
  }
  progress.data = entry_of(file.metadata, kDataKey);
  progress.of_fit = stored_count(file, "of_fit") > 0;
  return progress;
}

void Checkpoints::restore(TrainState& state, std::vector<Stage> stages) const {
  const TensorFile& file = found_.value();
  Progress found = progress();
  const int64_t updates = stored_count(file, "updates");
  const bool is_trained = stored_count(file, "is_trained") > 0;
  std::optional<int64_t> given_weights;
  if (file.tensors.contains("count/given_weights")) given_weights = stored_count(file, "given_weights");

  const auto like = [&](const std::string& name, const Variable& variable) -> const Tensor& {
    return stored_tensor(file, name, variable.dtype(), variable.shape());
  };
  const std::vector<Parameter>& parameters = state.parameters;
  std::vector<std::pair<Variable*, const Tensor*>> contents;  // all are found before any is written
  for (const Parameter& parameter : parameters) {
    contents.emplace_back(parameter.weight.get(),
                          &like(text("{}{}", kWeightPrefix, parameter.name), *parameter.weight));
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
  state.recipe.stages = std::move(stages);
  state.progress = std::move(found);
  state.updates = updates;
  state.is_trained = state.has_stepped = is_trained;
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
  count("of_fit", progress.of_fit ? 1 : 0);
  count("updates", state.updates);
  count("is_trained", state.is_trained ? 1 : 0);
  if (state.given_weights) count("given_weights", *state.given_weights);
  const Evaluation before = progress.before.value_or(Evaluation{});
  tensors.push_back(
      pending("validation", Tensor::of<double>({4}, {progress.best_loss, static_cast<double>(before.examples),
                                                     before.loss, before.accuracy.value_or(NAN)})));
  for (const auto& [name, figure] : kOptionalFigures) {
    if (const std::optional<double> value = before.*figure)
      tensors.push_back(pending(name, Tensor::of<double>({}, {*value})));
  }

  for (const Parameter& parameter : state.parameters) {
    const auto add = [&](std::string name, std::function<Tensor()> fetch) {
      tensors.push_back({std::move(name), parameter.weight->dtype(), parameter.weight->shape(), std::move(fetch)});
    };
    add(text("{}{}", kWeightPrefix, parameter.name), [&] { return finite_weight(parameter.name, *parameter.weight); });
    for (size_t k = 0; k < parameter.moments.size(); ++k) {
      add(moment_name(parameter, k), [&parameter, k] { return parameter.moments[k]->peek(); });
    }
    if (!state.best.empty()) add("best/" + parameter.name, [&] { return state.best.read(parameter); });
  }
  Metadata metadata = identity_;
  metadata[kStateVersionKey] = kStateVersion;
  metadata[kRecipeKey] = to_json(state.recipe);
  metadata[kDataKey] = progress.data;
  metadata[kSummaryKey] = progress.summary;
  directory_.save(tensors, metadata);
}

}  // namespace regio
