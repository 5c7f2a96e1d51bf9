// State versions 1 and 2 have no recipe. They hold the options as text, the rates that these came to, and the weights
// that trained. The numbers here are what those versions meant, and do not follow today's defaults.
#include <algorithm>
#include <cmath>
#include <sstream>

#include "core/arithmetic.hpp"
#include "core/parts.hpp"
#include "schema/checksum.hpp"
#include "schema/onnx/onnx_source.hpp"
#include "tools/libregio/edit/head/pooling.hpp"
#include "tools/libregio/recipe/options.hpp"
#include "tools/libregio/session/feeds.hpp"
#include "tools/libregio/train/checkpoints.hpp"

namespace regio {
namespace {

constexpr double kOldHeadRate = 1e-2;

std::string hash_text(uint64_t sum) { return text("{:016x}", sum); }

class Migration {
 public:
  Migration(TensorFile& file, const Request& request)
      : file_(file),
        stored_(file.metadata),
        request_(request),
        options_(request.options),
        is_first_version_(stored_[kStateVersionKey] == "1") {
    for (const auto& [name, tensor] : file.tensors) {
      if (name.starts_with(kWeightPrefix)) saved_.insert(name.substr(kWeightPrefix.size()));
    }
    stored_.insert({{"train mode", "0"}, {"keeping of classes", "1"}});  // version 1 had neither option
  }

  std::optional<std::string> run(const Backend& backend, Recipe& recipe) {
    recipe = resolve(is_first_version_ ? request_of_first_version() : request_, backend).recipe;
    if (is_built("If")) {  // those versions trained the copies in two branches apart
      for (const std::string& name : saved_) {
        if (recipe.edits.tied.erase(name) > 0) recipe.edits.trained.insert(name);
      }
    }
    const Edits today = recipe.edits;
    const bool was_left_to_defaults = !options_.learning_rate && options_.steps == 0 && options_.epochs == 0 &&
                                      options_.keep_best && options_.train.pattern.empty() &&
                                      options_.train.last_layers == 0;
    const bool head_came_first = !is_first_version_ && was_left_to_defaults && today.trains_body &&
                                 !today.new_head.empty() && !file_.tensors.contains("count/given_weights");
    const bool head_alone = head_came_first && saved_ == today.new_head;
    if (is_first_version_) follow_first_version(recipe.edits);
    follow_saved_weights(recipe.edits);
    if (head_alone) recipe.edits.trains_body = recipe.edits.train_mode = false;

    const Tuning tuning = tune(request_.base, recipe, backend);
    if (model_fingerprint(tuning) != stored_["model"]) return "is of another model";
    for (const auto& [setting, value] : settings(recipe, tuning, head_alone)) {
      if (stored_[setting] == value) continue;
      return text("is of another recipe: its {} is \"{}\", not \"{}\"", setting, stored_[setting], value);
    }
    Edits& edits = recipe.edits;
    for (const std::string& name : tuning.statistics) edits.trained.erase(name);
    if (!head_alone && chooses_weights() && edits.trained != today.trained)
      return "is of another recipe: other weights train in it";
    if (!tuning.head || !edits.trained.contains(tuning.head->weight)) edits.kept = {edits.kept.old_count};
    recipe.training.splits_by_content = false;
    recipe.training.precision = Precision::Float32;
    recipe.training.weight_decay = number_in("weight decay");
    recipe.training.clip_norm = number_in("clipping norm");
    recipe.stages = {stage_under_way(!edits.new_head.empty())};
    if (head_came_first && !head_alone) follow_trial(tuning, recipe.stages);
    add_position();
    return std::nullopt;
  }

 private:
  /// Version 1 read no other tool's class names, grew a head that shared any class with the data, and kept no classes.
  Request request_of_first_version() const {
    Request request = request_;
    if (!request.are_own_classes) request.model_classes.clear();
    request.are_own_classes = classes_missing_from(request.model_classes, request.data_classes) != request.data_classes;
    request.options.keep_classes = false;
    return request;
  }

  /// It tied no weights, and took an output of three axes for tokens and any larger one for channels first.
  void follow_first_version(Edits& edits) const {
    edits.tied.clear();
    if (!edits.head || edits.head->kind == HeadEdit::Kind::Resize) return;
    HeadEdit& head = *edits.head;
    const int64_t features_today = head.features;
    for (const std::string& name : edits.new_head) {
      const auto weight = file_.tensors.find(text("{}{}", kWeightPrefix, name));
      if (weight != file_.tensors.end() && weight->second.rank() == 2) head.features = weight->second.shape()[0];
    }
    const auto& shape = port_named(request_.base->graph().outputs, head.output, "output").shape;
    const bool has_three_axes = shape ? shape->size() == 3 : head.order.empty() && head.features != features_today;
    if (head.kind == HeadEdit::Kind::OnSpatialMean && has_three_axes) head.kind = HeadEdit::Kind::OnTokenMean;
    head.order.clear();
  }

  void follow_saved_weights(Edits& edits) const {
    edits.trained = saved_;
    std::erase_if(edits.tied, [&](const auto& pair) { return !saved_.contains(pair.second); });
    if (edits.lora_rank == 0) return;
    constexpr std::string_view kDown = ".lora_A";
    edits.adapters.clear();
    for (const std::string& name : saved_) {
      if (name.ends_with(kDown)) edits.adapters.insert(name.substr(0, name.size() - kDown.size()));
    }
  }

  /// Whether the options alone say what trains. Otherwise a default did, and the file knows better than today's.
  bool chooses_weights() const {
    const Trainables& asked = options_.train;
    const bool is_asked = asked.head || asked.biases || asked.last_layers > 0 || !asked.pattern.empty() ||
                          !asked.freeze.empty() || !options_.lora.pattern.empty();
    return is_asked && !is_first_version_ && request_.base->tuned().adapters.empty();
  }

  /// Of the file, and of the frozen weights that differ from it.
  std::string model_fingerprint(const Tuning& tuning) const {
    Tensors frozen;
    for (const TunedNetwork* tuned : {&request_.base->tuned(), &tuning.network->tuned()}) {
      for (const std::string& name : tuned->changed_weights) frozen[name] = tuned->network.graph.initializers.at(name);
    }
    uint64_t sum = fingerprint(*request_.base->tuned().source);
    for (const auto& [name, tensor] : frozen) {
      if (is_float(tensor.dtype()) && !saved_.contains(name)) sum = checksum(bytes_of(tensor), sum);
    }
    return hash_text(sum);
  }

  /// As those versions wrote them, but for what only a default decides.
  Metadata settings(const Recipe& recipe, const Tuning& tuning, bool head_alone) {
    const LossOptions& loss = options_.loss;
    std::string losses = text("{} {} {} {} {}", static_cast<int>(loss.kind), recipe.edits.output, loss.label_smoothing,
                              loss.ignore_index, loss.balance_classes);
    for (const double weight : loss.class_weights) losses += text(" {}", weight);
    if (!loss.file.empty() || loss.rule) losses += " " + callers_loss_identity(loss);
    if (!loss.minimize.empty()) losses += " minimize " + loss.minimize;
    for (const std::string& term : loss.terms) losses += " " + term;
    std::string weights;
    for (const auto& [name, tensor] : tuning.network->graph().initializers) {
      if (saved_.contains(name)) weights += key_of({name, to_string(tensor.shape())});
    }
    const auto given = [&](const char* name) { return option_text(option_named(name), options_); };
    Metadata settings{
        {"choice of weights", hash_text(checksum(weights))},
        {"list of classes", hash_text(checksum(key_of(recipe.edits.classes)))},
        {"loss", losses},
        {"optimizer", given("optimizer")},
        {"momentum", given("momentum")},
        {"batch size", given("batch_size")},
        {"train mode", head_alone ? "0" : given("train_mode")},
        {"keeping of classes", given("keep_classes")},
        {"schedule", text("{} {}", static_cast<int>(options_.schedule), options_.warmup_steps.value_or(-1))},
        {"length", text("{} epochs, {} steps", options_.epochs, options_.steps)},
        {"seed", text("{}{}", options_.seed, options_.shuffle ? "" : ", not shuffled")},
        {"LoRA alpha", text("{}", options_.lora.alpha.value_or(2.0 * options_.lora.rank))},
        {"validation",
         text("split {}, patience {}, keep best {}", options_.validation_split, patience(), options_.keep_best)},
        {"learning rate", text("{} (new head x{})", options_.learning_rate.value_or(rate()), boost_at(rate()))}};
    if (options_.weight_decay) settings["weight decay"] = given("weight_decay");
    if (options_.clip_norm) settings["clipping norm"] = given("clip_norm");
    return settings;
  }

  double number_in(const char* setting) {
    std::istringstream stream(stored_[setting]);
    stream.imbue(std::locale::classic());
    double number = 0;
    stream >> number;
    return number;
  }
  int64_t patience() const { return options_.patience.value_or(3); }
  double rate() { return number_in("learning rate"); }
  double boost_at(double rate) const { return options_.learning_rate ? 1 : std::round(kOldHeadRate / rate); }

  /// What came before the first step, a head trained alone or imprinted, is in the weights.
  Stage stage_under_way(bool has_new_head) {
    const auto examples = static_cast<int64_t>(number_in(kDataKey));  // 0 in the caller's own loop
    const int64_t epoch_steps = ceil_div(examples, options_.batch_size);
    const int64_t suited = std::clamp<int64_t>(ceil_div(150, std::max<int64_t>(epoch_steps, 1)), 3, 50);
    const bool is_auto = options_.schedule == Schedule::Auto;
    Stage stage{.learning_rate = rate(), .patience = patience()};
    stage.head_rate = rate() * (has_new_head ? boost_at(rate()) : 1);
    stage.steps = options_.steps > 0 ? options_.steps : (options_.epochs > 0 ? options_.epochs : suited) * epoch_steps;
    stage.schedule = is_auto ? Schedule::Cosine : options_.schedule;
    stage.warmup_steps = options_.warmup_steps.value_or(is_auto ? stage.steps / 10 : 0);
    stage.memory = {stored_count(file_, "memory_budget"), std::max<int64_t>(stored_count(file_, "micro_batch"), 0)};
    if (file_.tensors.contains("count/arena_target")) {
      stage.memory->arena_target_bytes = stored_count(file_, "arena_target");
      stage.memory->skips_cache = stored_count(file_, "skips_cache") > 0;
    }
    return stage;
  }

  /// Version 2 held a fifth of the examples out, to see whether training everything beat the head alone. It stored only
  /// that head's loss. So until that is beaten, the best weights are the file's, on which the head is then solved.
  void follow_trial(const Tuning& tuning, std::vector<Stage>& stages) {
    std::vector<double> losses = validation();
    if (stages[0].steps == 0 || losses.at(1) == 0) return;
    stages[0].defers_patience = losses[1] >= 64;
    stages[0].held_out_share = 0.2;
    if (!kSolvingPart.is_built || !tuning.head || !request_.example || request_.example->labels.size() != 1) return;
    stages.push_back({.method = Stage::Method::Solve, .memory = stages[0].memory});
    if (losses[0] <= losses.at(2)) return;
    losses[0] = losses[2];
    file_.tensors["validation"] = Tensor::of({std::ssize(losses)}, losses);
    file_.tensors["count/best_step"] = Tensor::of<int64_t>({}, {0});
    for (const auto& [name, stored] : tuning.network->graph().initializers) {
      if (saved_.contains(name)) file_.tensors["best/" + name] = stored.cast(computed_type(stored.dtype()));
    }
  }

  /// The best loss; and of the first validation, the number of examples, the loss and the accuracy.
  std::vector<double> validation() { return file_.tensors["validation"].to_vector<double>(); }

  void add_position() {
    const auto count = [](int64_t number) { return Tensor::of<int64_t>({}, {number}); };
    file_.tensors["count/stage"] = file_.tensors["count/stage_start"] = count(0);
    file_.tensors["count/is_trained"] = count(stored_count(file_, "updates") > 0 ? 1 : 0);
    file_.tensors["count/of_fit"] = count(stored_[kDataKey].empty() ? 0 : 1);
  }

  TensorFile& file_;
  Metadata& stored_;
  const Request& request_;
  const TrainOptions& options_;
  bool is_first_version_;
  Names saved_;  ///< The weights that train, and train mode's statistics.
};

}  // namespace

std::optional<std::string> migrate(TensorFile& file, const Request& request, const Backend& backend, Recipe& recipe) {
  if constexpr (!kFoldersPart.is_built) return Migration(file, request).run(backend, recipe);
  // Those versions did not read the model's folder.
  TunedNetwork alone = request.base->tuned();
  for (const char* key : {kFolderClassesKey, kPoolingKey}) alone.network.metadata.erase(key);
  Request as_then = request;
  as_then.model_classes = recorded_classes(alone.network.metadata);
  as_then.base = std::make_shared<const ReadyNetwork>(std::move(alone));
  return Migration(file, as_then).run(backend, recipe);
}

}  // namespace regio
