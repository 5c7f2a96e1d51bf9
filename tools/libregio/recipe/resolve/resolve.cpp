// The order of the decisions, and those on adapters, kept classes and the optimiser.
#include "tools/libregio/recipe/resolve.hpp"

#include <algorithm>

#include "core/parts.hpp"
#include "core/text.hpp"
#include "tools/libregio/edit/graph/joining.hpp"
#include "tools/libregio/edit/lora/lora.hpp"
#include "tools/libregio/recipe/loss_terms.hpp"
#include "tools/libregio/recipe/options.hpp"
#include "tools/libregio/recipe/probe/detector_kind.hpp"
#include "tools/libregio/recipe/resolve/detection.hpp"
#include "tools/libregio/recipe/resolve/head.hpp"
#include "tools/libregio/recipe/resolve/weights.hpp"
#include "tools/libregio/recipe/tuning.hpp"
#include "tools/libregio/session/feeds.hpp"
#include "tools/libregio/session/pattern.hpp"

namespace regio {
namespace {

/// Only lowering tells what custom rules do with their operands.
LoweredRoles custom_roles(const Session& session, const Request& request) {
  if (!kCustomPart.is_built || session.network().custom_rules().empty()) return {};
  const Network& network = session.network().network();
  const std::vector<std::string> outputs = output_names(network.graph);
  if (!unsupported_nodes(network, outputs, session.network().custom_rules()).empty()) return {};
  return probe(session, example_of(request).inputs, {.values = outputs, .rows = 1, .reads_outputs = false}).roles;
}

/// Other layers than products, convolutions and fused matrices, such as the recurrent ones, are adapted only where a
/// pattern names them.
bool is_adapted_by_default(const GraphIndex& index, const Layer& layer) {
  const Node& node = *index.producer(layer.node);
  return !layer.plain.empty() || (!node.domain.empty() && layer.weight.shape.size() == 2) ||
         operands_of(node) == nullptr;
}

std::vector<LoraSite> new_adapters(const Network& network, const TrainOptions& options, const LoweredRoles& roles,
                                   const Names& new_head) {
  const GraphIndex index(network.graph);
  const WeightUses uses = weight_uses(network, index, roles);
  const auto is_frozen = name_matcher(options.train.freeze);
  const Names decoding = kBoxesPart.is_built ? box_decoding(index) : Names();
  std::vector<LoraSite> sites = lora_sites(network.graph);
  std::erase_if(sites, [&](const LoraSite& site) {
    const auto use = uses.find(site.weight.name);  // there is none for integers
    const bool is_fixed = use != uses.end() ? !use->second.is_layer : decoding.contains(site.weight.name);
    return is_fixed || new_head.contains(site.weight.name) || is_frozen(site.name);
  });
  const std::string& pattern = options.lora.pattern;
  const auto matches = name_matcher(pattern);
  const bool by_weight = std::ranges::any_of(sites, matches, &LoraSite::name);
  const Names of_encoder = encoder_names(index);
  std::erase_if(sites, [&](const LoraSite& site) {
    if (pattern.empty()) return !is_adapted_by_default(index, site) || of_encoder.contains(site.result);
    return !matches(by_weight ? site.name : site.module);
  });
  if (!sites.empty()) return sites;
  fail("LoRA finds no product or convolution with a weight{} to adapt",
       pattern.empty() ? "" : text(" that \"{}\" matches", pattern));
}

/// A network that has adapters goes on with those.
void choose_adapters(const TunedNetwork& tuned, const TrainOptions& options, const LoweredRoles& roles,
                     Resolution& result) {
  require_built<kLoraPart>();
  Edits& edits = result.recipe.edits;
  edits.lora_rank = options.lora.rank;
  edits.lora_scale = options.lora.alpha.value_or(2.0 * edits.lora_rank) / edits.lora_rank;
  std::set<int64_t> ranks;  // one that joins several of PEFT's has the sum of theirs
  for (const LoraSite& site : tuned.adapters) {
    ranks.insert(tuned.network.graph.initializers.at(site.down()).shape()[0]);
    edits.adapters.insert(site.name);
    edits.lora_scale = site.scale;
  }
  if (!ranks.empty() && !ranks.contains(edits.lora_rank))
    fail("the model's adapter has rank {}, so it cannot train at rank {}", *ranks.begin(), edits.lora_rank);
  if (tuned.adapters.empty()) {
    for (const LoraSite& site : new_adapters(tuned.network, options, roles, edits.new_head))
      edits.adapters.insert(site.name);
  }
  result.notes.push_back(text("LoRA of rank {} adapts {} weights.", edits.lora_rank, edits.adapters.size()));
}

void find_absent_classes(const Request& request, const Tuning& tuning, Edits& edits) {
  const TrainOptions& options = request.options;
  if (!tuning.head || edits.classes.empty()) return;
  if (options.keep_classes || options.record_classes) require_built<kKeepingPart>();
  if (!options.keep_classes || request.data_classes.empty()) return;
  if (std::ssize(edits.classes) != tuning.head->classes) return;
  KeptClasses& kept = edits.kept;
  const Names present(request.data_classes.begin(), request.data_classes.end());
  for (int64_t number = 0; number < kept.old_count; ++number) {
    if (!present.contains(edits.classes[number])) kept.absent.push_back(number);
  }
  if (kept.absent.empty()) return;
  const ClassRecord record = read_class_record(tuning.network->network().metadata, tuning.head->width);
  const auto is_recorded = [&](int64_t number) { return features_of(record, number) != nullptr; };
  kept.are_recorded = 2 * std::ranges::count_if(kept.absent, is_recorded) >= std::ssize(kept.absent);
  if (!kept.are_recorded && kept.old_count < tuning.head->classes) require_built<kSolvingPart>();
}

/// Where classes are kept, the head trains alone by default, since their record is of the features as they are.
Trainables asked_weights(const TrainOptions& options, const KeptClasses& kept) {
  Trainables asked = options.train;
  const bool chooses_nothing =
      asked.pattern.empty() && !asked.biases && asked.last_layers == 0 && options.lora.rank == 0;
  asked.head |= chooses_nothing && !kept.absent.empty();
  return asked;
}

void settle_kept_classes(const std::optional<LinearHead>& head, Resolution& result) {
  Edits& edits = result.recipe.edits;
  KeptClasses& kept = edits.kept;
  if (!head || !edits.trained.contains(head->weight)) kept = {kept.old_count};
  if (kept.absent.empty()) return;
  result.notes.push_back(text(
      "The {} classes that the data lacks keep their weights{}{}. TrainOptions::keep_classes changes that.",
      kept.absent.size(),
      kept.are_recorded ? ", and are replayed from the file's record of them"
                        : ". The file has no record of them, so only a solve without steps spares them",
      changes_features(edits, head) ? ", but they may be forgotten, since the layers before the head train too" : ""));
}

Hyperparameters hyperparameters(const TrainOptions& options, const KeptClasses& kept) {
  const bool decays = options.optimizer == Optimizer::AdamW && kept.absent.empty();  // kept rows must not shrink
  return {.optimizer = options.optimizer,
          .momentum = options.momentum,
          .weight_decay = options.weight_decay.value_or(decays ? 0.01 : 0),
          .clip_norm = options.clip_norm.value_or(options.schedule == Schedule::Auto ? 1 : 0),
          .batch_size = options.batch_size,
          .shuffle = options.shuffle,
          .seed = options.seed,
          .validation_split = options.validation_split,
          .splits_by_content = true,
          .keep_best = options.keep_best,
          .precision = options.precision.value_or(kMixedPart.is_built ? Precision::Mixed : Precision::Float32)};
}

}  // namespace

Request::Request(std::shared_ptr<const ReadyNetwork> model, TrainOptions given, Dataset* data)
    : base(std::move(model)),
      options(std::move(given)),
      model_classes(recorded_classes(base->network().metadata)),
      are_own_classes(has_own_classes(base->network().metadata)) {
  check_options(options);
  if (data == nullptr) return;
  data_classes = data->class_names();
  data_metadata = data->metadata();
  if (kEmbeddingsPart.is_built) data_views = data->views();
  if (data_views == 2 && options.batch_size == 1)
    fail("pairs learn from the other rows of their batch, so TrainOptions::batch_size must be at least 2");
  const bool is_detector = kBoxesPart.is_built && finds_boxes(base->network());
  const bool may_change_head = !data_classes.empty() || options.head_classes > 0 || is_detector;
  if (data->size() > 0 && (may_change_head || !base->custom_rules().empty())) example = data->read(iota(1), {});
  const bool has_boxes = is_detector && example && is_for_boxes(base->network(), options.loss, &example->labels);
  if (has_boxes) {
    boxed_classes = classes_with_boxes(*data);
  } else if (is_detector && !data_classes.empty() && !has_own_loss(options.loss)) {
    model_classes.clear();  // a classifier gets a head of its own, even for the classes of the boxes
    are_own_classes = false;
  }
  // A data.yaml need not name its classes, nor need data know what the model's folder calls them.
  const bool is_named_by_folder =
      kFoldersPart.is_built && !are_own_classes && base->network().metadata.contains(kFolderClassesKey);
  const bool keeps_head = options.head_change == HeadChange::Auto && options.head_classes == 0;
  if ((has_boxes || is_named_by_folder) && keeps_head && numbers_all_classes(model_classes, data_classes)) {
    for (std::string& name : data_classes) name = model_classes[std::stoi(name)];
  }
}

std::string scored_output(const Network& network, const LossOptions& options) {
  const std::vector<Port>& outputs = network.graph.outputs;
  std::string asked = options.output;
  if (asked.empty() && !options.terms.empty()) asked = loss_terms(options)[0].output;
  if (!asked.empty()) return port_named(outputs, asked, "output").name;
  if (outputs.empty()) fail("the model has no output");
  // Another tool may have edited the graph and kept the record.
  const auto recorded = network.metadata.find(kScoredOutputKey);
  if (recorded != network.metadata.end() && std::ranges::count(outputs, recorded->second, &Port::name) > 0)
    return recorded->second;
  // A classifier may give its label first.
  const auto scores =
      std::ranges::find_if(outputs, [](const Port& port) { return !port.type || is_float(*port.type); });
  return (scores != outputs.end() ? *scores : outputs[0]).name;
}

Resolution resolve(const Request& request, const Backend& backend, const CancelCheck& cancelled) {
  const TrainOptions& options = request.options;
  const Network& network = request.base->network();
  Session session(request.base, backend.fork(1), 1, true);
  const Session::Watch watch(session, cancelled);
  stop_if(cancelled);
  Resolution result;
  Recipe& recipe = result.recipe;
  Edits& edits = recipe.edits;
  edits = {.output = scored_output(network, options.loss),
           .train_mode = options.train_mode,
           .metadata = request.data_metadata};
  const bool is_named =
      !options.loss.output.empty() || has_own_loss(options.loss) || network.metadata.contains(kScoredOutputKey);
  if (network.graph.outputs.size() > 1 && !is_named && request.data_views == 1) {
    result.notes.push_back(
        text("The labels are taken to be for output \"{}\", of {}; LossOptions::output picks another.", edits.output,
             network.graph.outputs.size()));
  }

  // Each choice is made on the network as those before it leave it.
  TunedNetwork tuned = request.base->tuned();
  if (kSeveralFilesPart.is_built && tuned.joining && (options.head_classes > 0 || !request.data_classes.empty()))
    fail(
        "a model with an encoder and a decoder writes tokens, and takes no classes. For those, name the encoder's "
        "file");
  const bool has_boxes =
      kBoxesPart.is_built && is_for_boxes(network, options.loss, request.example ? &request.example->labels : nullptr);
  (has_boxes ? choose_box_classes : choose_head)(session, request, tuned, result);
  const LoweredRoles roles = custom_roles(session, request);
  if (options.lora.rank > 0) choose_adapters(tuned, options, roles, result);
  stop_if(cancelled);
  const Tuning tuning = tune(request.base, recipe, backend);
  find_absent_classes(request, tuning, edits);
  choose_weights(*tuning.network, roles, asked_weights(options, edits.kept), request.data_views > 1, result);
  has_boxes ? note_kept_boxes(result) : settle_kept_classes(tuning.head, result);
  const auto trains = [&](const std::string& name) { return edits.trained.contains(name); };
  if (options.head_learning_rate && std::ranges::none_of(tuning.head_weights, trains))
    result.problem = "TrainOptions::head_learning_rate is set, but no head trains";
  recipe.training = hyperparameters(options, edits.kept);
  recipe.stages = resolve_stages(recipe, options);
  stop_if(cancelled);
  return result;
}

}  // namespace regio
