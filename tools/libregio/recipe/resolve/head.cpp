#include "tools/libregio/recipe/resolve/head.hpp"

#include <algorithm>

#include "core/parts.hpp"
#include "tools/libregio/edit/head/pooling.hpp"
#include "tools/libregio/recipe/tuning.hpp"
#include "tools/libregio/session/feeds.hpp"

namespace regio {
namespace {

class HeadChoice {
 public:
  HeadChoice(Session& session, const Request& request, TunedNetwork& tuned, Resolution& result)
      : session_(session),
        request_(request),
        options_(request.options),
        known_(request.model_classes),
        named_(request.data_classes),
        tuned_(tuned),
        result_(result),
        edits_(result.recipe.edits) {}

  void make() {
    edits_.classes = known_;
    edits_.kept.old_count = std::ssize(known_);
    const bool asked = options_.head_classes > 0 || options_.head_change != HeadChange::Auto;
    // The caller's loss may want an embedding, or name the output, so its head is not changed unasked.
    const bool has_callers_loss = !options_.loss.file.empty() || options_.loss.rule || !options_.loss.minimize.empty();
    if (!asked && (named_.empty() || has_callers_loss)) return;
    head_ = head_of(tuned_.network.graph, edits_.output, [this] { return meaning(); });
    if (!asked && keeps_head()) return;
    if (named_.empty() && options_.head_classes == 0) {
      fail("a new head needs TrainOptions::head_classes, or data that names the classes");
    }
    const HeadChange change = options_.head_change != HeadChange::Auto ? options_.head_change : suited_change();
    if (change != HeadChange::Attach && !head_) {
      fail("output \"{}\" does not come from a layer that can be changed; set TrainOptions::head_change to attach one",
           edits_.output);
    }
    edits_.head_grows = change == HeadChange::Grow;
    edits_.classes = edits_.head_grows ? grown_classes() : named_;
    edits_.kept.old_count = edits_.head_grows ? head_->classes() : 0;
    HeadEdit& edit = edits_.head.emplace(HeadEdit{HeadEdit::Kind::Resize, class_count(change), 0, edits_.output});
    if (change == HeadChange::Attach) aim_at_embedding(edit);

    const EditedHead edited = tune_head(session_, result_.recipe, tuned_);
    result_.notes.push_back(note_on(change, edit, edited));
    edits_.new_head = edited.weights;
    edits_.output = edited.output;
  }

 private:
  OutputMeaning meaning() const {
    return probe(session_, example_of(request_).inputs, {{edits_.output}}).outputs.at(edits_.output);
  }

  /// Whether the model has the data's classes already, or as many without names.
  bool keeps_head() {
    if (!known_.empty()) return classes_missing_from(known_, named_).empty();
    const int64_t width = head_ ? head_->classes() : output_width();
    if (named_.size() != (width == 1 ? 2 : width)) return false;
    const ClassNames numbers = numbered_classes(std::ssize(named_));
    edits_.classes = classes_missing_from(numbers, named_).empty() ? numbers : named_;
    result_.notes.push_back(
        text("Kept the head: its {} unnamed classes take the data's names, in order.", named_.size()));
    return true;
  }

  /// The declared extent of a vector output, or 0.
  int64_t output_width() const {
    const Port& port = port_named(tuned_.network.graph.outputs, edits_.output, "output");
    return port.shape && port.shape->size() == 2 ? port.shape->back().extent : 0;
  }

  /// Classes that an earlier fine-tune gave the model are worth keeping. Those of a published model, such as
  /// ImageNet's, are kept only if the data is mostly about them, or could make no classifier alone.
  HeadChange suited_change() const {
    const bool may_grow = options_.head_classes == 0;
    if (!head_ && may_grow && request_.are_own_classes && options_.keep_classes) require_no_class_is_lost();
    if (!head_) return HeadChange::Attach;
    if (!may_grow || head_->classes() == 1 || known_.size() != head_->classes()) return HeadChange::Replace;
    const size_t shared = named_.size() - classes_missing_from(known_, named_).size();
    const bool is_mostly_known = 2 * shared >= named_.size();
    const bool makes_no_classifier = named_.size() == 1;
    const bool keeps_classes = request_.are_own_classes || is_mostly_known || makes_no_classifier;
    return keeps_classes ? HeadChange::Grow : HeadChange::Replace;
  }

  void require_no_class_is_lost() const {
    const ClassNames lost = classes_missing_from(named_, known_);
    if (lost.empty()) return;
    fail(
        "the head of \"{}\" cannot grow, as where an adapter stays beside a quantised weight, and a new head would "
        "lose "
        "the model's {}. Add the classes to the base model with its adapter file, or set TrainOptions::head_change to "
        "attach",
        edits_.output, listed_classes(lost));
  }

  ClassNames grown_classes() const {
    if (named_.empty() && known_.empty()) return {};
    ClassNames classes = known_.empty() ? numbered_classes(head_->classes()) : known_;
    for (std::string& name : classes_missing_from(classes, named_)) classes.push_back(std::move(name));
    while (named_.empty() && classes.size() < options_.head_classes) classes.push_back(text("{}", classes.size()));
    return classes;
  }

  int64_t class_count(HeadChange change) const {
    const int64_t named = std::ssize(edits_.classes);
    const int64_t count = options_.head_classes > 0 ? options_.head_classes : named;
    if (named == 1) {
      fail("the data names one class, \"{}\", but a classifier needs two or more{}", named_[0],
           head_ ? "; set TrainOptions::head_change to grow to add it to the model's" : "");
    }
    if (named > 0 && count != named && !(count == 1 && named == 2)) {
      fail("a head of {} classes was asked for, but there are {} named classes", count, named);
    }
    if (change == HeadChange::Grow && count < head_->classes()) {
      fail("a head of {} classes cannot grow to {}", head_->classes(), count);
    }
    return count;
  }

  HeadEdit::Kind token_pooling() const {
    return kFoldersPart.is_built ? recorded_pooling(tuned_.network.metadata) : HeadEdit::Kind::OnTokenMean;
  }

  void aim_at_embedding(HeadEdit& edit) {
    const OutputMeaning output = meaning();
    const Shape& shape = output.shape;
    const auto rank = std::ssize(shape);
    if (rank < 2 || element_count(shape) == 0) {
      fail("output \"{}\" has shape {}, which is no embedding that a head could read", edits_.output, to_string(shape));
    }
    Axes positions = output.batch_first();
    positions.erase(positions.begin());
    int64_t features = rank > 3 ? positions.front() : positions.back();
    if (output.class_axis && output.class_axis != output.batch_axis) {
      features = *output.class_axis;
    } else if (rank > 2) {
      result_.notes.push_back(
          text("The graph does not tell which axis of \"{}\" holds the features; took axis {}. "
               "LossOptions::output picks another output.",
               edits_.output, features));
    }
    std::erase(positions, features);
    int64_t position_count = 1;
    for (const int64_t axis : positions) position_count *= shape[axis];

    const bool label_per_position = position_count > 1 && example_of(request_).labels.size() == position_count;
    const bool are_tokens = rank == 3 && features == 2;
    edit.kind = rank == 2 || label_per_position ? HeadEdit::Kind::OnVector
                : are_tokens                    ? token_pooling()
                                                : HeadEdit::Kind::OnSpatialMean;
    edit.features = shape[features];
    edit.order = positions;
    edit.order.insert(edit.kind == HeadEdit::Kind::OnSpatialMean ? edit.order.begin() : edit.order.end(), features);
    edit.order.insert(edit.order.begin(), output.batch_axis);
    if (std::ranges::is_sorted(edit.order)) edit.order.clear();
  }

  std::string note_on(HeadChange change, const HeadEdit& edit, const EditedHead& edited) const {
    if (change == HeadChange::Attach) {
      return text("Attached a head of {} classes to {}\"{}\" ({} features), as the new first output \"{}\".",
                  edit.classes, edit.kind == HeadEdit::Kind::OnVector ? "" : "the pooled ", edit.output, edit.features,
                  edited.output);
    }
    return text(change == HeadChange::Grow
                    ? "Grew the head \"{}\" from {} to {} classes; the old ones keep their weights. To drop them, set "
                      "TrainOptions::head_change to replace."
                    : "Replaced the head \"{}\" of {} classes with a new one of {}.",
                head_->branches[0].layer.weight.name, head_->classes(), edit.classes);
  }

  Session& session_;
  const Request& request_;
  const TrainOptions& options_;
  const ClassNames& known_;
  const ClassNames& named_;
  TunedNetwork& tuned_;
  Resolution& result_;
  Edits& edits_;
  std::optional<Head> head_;
};

}  // namespace

std::optional<Head> head_of(const Graph& graph, const std::string& output,
                            const std::function<OutputMeaning()>& meaning) {
  const GraphIndex index(graph);
  if (std::optional<Head> head = find_head(index, output, false)) return head;
  std::optional<Head> head = find_head(index, output, true);
  if (head && !is_plainly_probability(index, output) && meaning().kind == OutputMeaning::Kind::Scores) head.reset();
  return head;
}

Batch example_of(const Request& request) {
  const Graph& graph = request.base->graph();
  const BatchLayout& layout = request.base->batch_layout();
  return request.example ? conformed_batch(graph, layout, *request.example)
                         : Batch{placeholder_inputs(graph, layout, 1)};
}

void choose_head(Session& session, const Request& request, TunedNetwork& tuned, Resolution& result) {
  HeadChoice(session, request, tuned, result).make();
}

}  // namespace regio
