// The decisions for a detector.
#pragma once

#include "core/parts.hpp"
#include "tools/libregio/recipe/resolve.hpp"

namespace regio {

/// Whether a fit or an evaluation is of boxes. `labels` is null where none are known yet.
bool is_for_boxes(const Network& network, const LossOptions& options, const Tensor* labels);
/// The numbers of the data's classes that have a box.
std::vector<int64_t> classes_with_boxes(Dataset& data);

/// As `choose_head`. It also settles which classes are kept.
void choose_box_classes(Session& session, const Request& request, TunedNetwork& tuned, Resolution& result);
/// Says what becomes of those, once the weights are chosen.
void note_kept_boxes(Resolution& result);
inline bool has_class_branch(const Edits& edits) {
  return kBoxesPart.is_built && edits.head && edits.head->kind == HeadEdit::Kind::OnAnchors;
}

LossRecipe detection_loss(Probe& probe, const Edits& edits, const LossOptions& options, const Batch& sample,
                          LossUse use);
/// All but its schedule.
Stage detection_stage(const Recipe& recipe, const TrainOptions& options, const FitFacts& fit);

}  // namespace regio
