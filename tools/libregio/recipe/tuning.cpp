#include "tools/libregio/recipe/tuning.hpp"

#include <algorithm>

#include "tools/libregio/edit/graph/scaling.hpp"
#include "tools/libregio/edit/graph/statistics.hpp"
#include "tools/libregio/edit/lora/lora.hpp"

namespace regio {

EditedHead tune_head(Session& session, const Recipe& recipe, TunedNetwork& tuned) {
  const ConstantOf old_values = [&](const std::string& name) { return session.forward_plan({}, {name}).run({})[0]; };
  const HeadEdit& edit = recipe.edits.head.value();
  const bool reads_old = recipe.edits.head_grows || edit.kind == HeadEdit::Kind::OnAnchors;
  return edit_head(tuned, edit, recipe.training.seed, reads_old ? old_values : nullptr);
}

Tuning tune(const std::shared_ptr<const ReadyNetwork>& base, const Recipe& recipe, const Backend& backend) {
  const Edits& edits = recipe.edits;
  TunedNetwork tuned = base->tuned();
  if (edits.head) {
    Session session(base, backend.fork(1), 1, true);
    tune_head(session, recipe, tuned);
  }
  Metadata& metadata = tuned.network.metadata;
  for (const auto& [key, value] : edits.metadata) metadata[key] = value;
  if (edits.head || !edits.classes.empty())
    record_classes(metadata, edits.classes, edits.head ? edits.head->classes : 0);
  metadata.erase(kScoredOutputKey);
  if (edits.output != tuned.network.graph.outputs[0].name) metadata[kScoredOutputKey] = edits.output;

  Tuning tuning;
  if (kTablesPart.is_built && !edits.scalings.empty()) {
    tuning.unscaled = std::make_shared<const ReadyNetwork>(tuned);
    for (const Scaling& scaling : edits.scalings) add_scaling(tuned, scaling);
  }
  if (edits.train_mode) tuning.statistics = separate_statistics(tuned);
  if (!edits.adapters.empty())
    add_adapters(tuned, edits.adapters, edits.lora_rank, edits.lora_scale, recipe.training.seed);
  tuning.head = linear_head(tuned.network.graph, edits.output);
  tuning.head_weights = edits.new_head;
  if (tuning.head) tuning.head_weights.insert({tuning.head->weight, tuning.head->bias});
  tuned.copies = edits.tied;
  tuning.network = std::make_shared<const ReadyNetwork>(std::move(tuned));
  return tuning;
}

bool changes_features(const Edits& edits, const std::optional<LinearHead>& head) {
  const auto is_of_head = [&](const std::string& name) { return head && (name == head->weight || name == head->bias); };
  return !std::ranges::all_of(edits.trained, is_of_head);
}

}  // namespace regio
