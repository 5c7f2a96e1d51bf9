#include "tools/libregio/recipe/tuning.hpp"

#include <algorithm>

#include "core/parts.hpp"
#include "core/text.hpp"
#include "tools/libregio/edit/graph/statistics.hpp"
#include "tools/libregio/edit/lora/lora.hpp"
#include "tools/libregio/recipe/resolve/head.hpp"
#include "tools/libregio/recipe/resolve/weights.hpp"
#include "tools/libregio/session/feeds.hpp"
#include "tools/libregio/session/pattern.hpp"

namespace regio {
namespace {

void choose_output(const Graph& graph, const LossOptions& loss, Tuning& tuning) {
  tuning.output = labelled_output(graph, loss.output);
  const bool is_named = !loss.output.empty() || !loss.file.empty() || !loss.minimize.empty();
  if (graph.outputs.size() == 1 || is_named) return;
  tuning.notes.push_back(text("The labels are taken to be for output \"{}\", of {}; LossOptions::output picks another.",
                              tuning.output, graph.outputs.size()));
}

/// Lowers the model, once and only when asked, to see what its custom rules do with their operands.
LoweredRoles lowered_roles(const Session& session, const TuningContext& context) {
  const auto roles = std::make_shared<std::optional<std::map<std::string, OperandRole>>>();
  return [&session, &context, roles](const std::string& name) {
    const Graph& graph = session.network().graph();
    const bool has_custom_rules = kCustomPart.is_built && !session.network().custom_rules().empty();
    if (!has_custom_rules || !graph.initializers.contains(name)) return OperandRole::Data;
    if (!*roles) {
      const BatchLayout& layout = session.batch_layout();
      const MicroBatch first{0, 1, std::max<int64_t>(layout.fixed_size, 1)};
      session.trace(first.of_inputs(layout, example_of(session, context).inputs), [&](Trace& trace) {
        trace.lower(output_names(graph));
        *roles = roles_in_program(trace.builder.program());
      });
    }
    const auto found = roles->value().find(name);
    return found == roles->value().end() ? OperandRole::Data : found->second;
  };
}

void choose_adapters(const TrainOptions& options, const TuningContext& context, const LoweredRoles& lowered,
                     TunedNetwork& tuned, Tuning& tuning) {
  require_built<kLoraPart>();
  const WeightUses uses = weight_uses(tuned.network, GraphIndex(tuned.network.graph), lowered);
  const auto is_frozen = name_matcher(options.train.freeze);
  const auto is_eligible = [&](const LoraSite& site) {
    if (context.resumed_weights) return context.resumed_weights->contains(site.down());
    const auto use = uses.find(site.weight.name);  // there is none for integers
    const bool is_fixed = use != uses.end() && !use->second.is_layer;
    return !is_fixed && !tuning.new_head.contains(site.weight.name) && !is_frozen(site.name);
  };
  tuning.adapters = add_adapters(tuned, options.lora, is_eligible, options.seed);
  tuning.notes.push_back(text("LoRA of rank {} adapts {} weights.", options.lora.rank, tuned.adapters.size()));
}

/// Returns what is to train. By default that is the head alone where classes are kept, since their record is of the
/// features as they are.
Trainables choose_kept_classes(const TrainOptions& options, const TuningContext& context, const TunedNetwork& tuned,
                               Tuning& tuning) {
  Trainables asked = options.train;
  if (tuning.classes.empty()) return asked;
  tuning.head = linear_head(tuned.network.graph, tuning.output);
  if (tuning.head && (options.keep_classes || options.record_classes)) require_built<kKeepingPart>();
  if (!tuning.head || context.data == nullptr || !options.keep_classes || tuning.follows_first_release) return asked;
  find_absent_classes(*tuning.head, tuned.network.metadata, tuning.classes, context.data->class_names(), tuning.kept);
  const bool is_open = asked.pattern.empty() && !asked.biases && asked.last_layers == 0 && options.lora.rank == 0;
  asked.head |= is_open && !tuning.kept.absent.empty();
  return asked;
}

void settle_kept_classes(Tuning& tuning) {
  KeptClasses& kept = tuning.kept;
  bool head_trains = false;
  for (const WeightChoice& weight : tuning.weights) {
    const bool is_of_head = tuning.head && (weight.name == tuning.head->weight || weight.name == tuning.head->bias);
    head_trains |= weight.trains && is_of_head && weight.name == tuning.head->weight;
    tuning.changes_features |= weight.trains && !is_of_head;
  }
  if (!head_trains) kept.absent.clear();
  if (kept.absent.empty()) return;
  tuning.notes.push_back(
      text("The {} classes that the data lacks keep their weights{}{}. TrainOptions::keep_classes changes that.",
           kept.absent.size(),
           kept.can_replay() ? ", and are replayed from the file's record of them"
           : kept.imprints() ? ". The file has no record of them, so the new classes are imprinted and not trained"
                             : "",
           tuning.changes_features ? ", but they may be forgotten, since the layers before the head train too" : ""));
}

}  // namespace

std::string labelled_output(const Graph& graph, const std::string& asked) {
  if (!asked.empty()) return port_named(graph.outputs, asked, "output").name;
  if (graph.outputs.empty()) fail("the model has no output");
  const auto scores =
      std::ranges::find_if(graph.outputs, [](const Port& port) { return !port.type || is_float(*port.type); });
  return (scores != graph.outputs.end() ? *scores : graph.outputs[0]).name;
}

Tuning tune(const std::shared_ptr<const ReadyNetwork>& base, const TrainOptions& options, const TuningContext& context,
            const Backend& backend) {
  Session session(base, backend.fork(1), 1, true);
  const Session::Watch watch(session, context.cancelled);
  stop_if(context.cancelled);
  TunedNetwork tuned = base->tuned();
  Tuning tuning{.follows_first_release = context.resumed_weights.has_value()};
  choose_output(base->graph(), options.loss, tuning);
  fit_head(session, options, context, tuned, tuning);
  if (context.data != nullptr) {
    for (const auto& [key, value] : context.data->metadata()) tuned.network.metadata[key] = value;
  }
  if (!tuning.new_head.empty() || !tuning.classes.empty()) {
    record_classes(tuned.network.metadata, tuning.classes, options.head_classes);
  }
  tuned.network.metadata.erase(kScoredOutputKey);
  if (tuning.output != tuned.network.graph.outputs[0].name) tuned.network.metadata[kScoredOutputKey] = tuning.output;
  if (options.train_mode) tuning.statistics = separate_statistics(tuned);
  const LoweredRoles lowered = lowered_roles(session, context);
  if (options.lora.rank > 0) choose_adapters(options, context, lowered, tuned, tuning);

  stop_if(context.cancelled);
  const Trainables asked = choose_kept_classes(options, context, tuned, tuning);
  tuning.network = std::make_shared<const ReadyNetwork>(tuned);
  const GraphIndex index(tuning.network->graph());
  const WeightUses uses = weight_uses(tuning.network->network(), index, lowered);
  tuned.transposed_copies = choose_trainables(index, uses, asked, context.resumed_weights, tuning);
  if (!tuned.transposed_copies.empty()) tuning.network = std::make_shared<const ReadyNetwork>(std::move(tuned));
  settle_kept_classes(tuning);
  stop_if(context.cancelled);
  return tuning;
}

}  // namespace regio
