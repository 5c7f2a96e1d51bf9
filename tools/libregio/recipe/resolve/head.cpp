#include "tools/libregio/recipe/resolve/head.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "tools/libregio/edit/head/head.hpp"
#include "tools/libregio/edit/head/head_edit.hpp"
#include "tools/libregio/session/feeds.hpp"

namespace regio {
namespace {

class HeadFitter {
 public:
  HeadFitter(Session& session, const TrainOptions& options, const TuningContext& context, TunedNetwork& tuned,
             Tuning& tuning)
      : session_(session), options_(options), context_(context), tuned_(tuned), tuning_(tuning) {
    const Metadata& metadata = tuned.network.metadata;
    is_own_list_ = has_own_classes(metadata);
    if (is_own_list_ || !context.resumed_weights) known_ = recorded_classes(metadata);
    if (context.data != nullptr) named_ = context.data->class_names();
  }

  void fit() {
    tuning_.classes = known_;
    tuning_.kept.old_count = std::ssize(known_);
    const bool asked = options_.head_classes > 0 || options_.head_change != HeadChange::Auto;
    // The caller's loss may want an embedding, or name the output, so its head is not changed unasked.
    const bool has_callers_loss = !options_.loss.file.empty() || options_.loss.rule || !options_.loss.minimize.empty();
    if (!asked && (named_.empty() || has_callers_loss)) return;
    find();
    if (!asked && keeps_head()) return;
    if (named_.empty() && options_.head_classes == 0) {
      fail("a new head needs TrainOptions::head_classes, or data that names the classes");
    }
    const HeadChange change = options_.head_change != HeadChange::Auto ? options_.head_change : suited_change();
    if (change != HeadChange::Attach && !head_) {
      fail("output \"{}\" does not come from a layer that can be changed; set TrainOptions::head_change to attach one",
           tuning_.output);
    }
    tuning_.classes = change == HeadChange::Grow ? grown_classes() : named_;
    HeadEdit edit{HeadEdit::Kind::Resize, class_count(change), 0, tuning_.output};
    if (change == HeadChange::Attach) aim_at_embedding(edit);

    const ConstantOf old_values = [&](const std::string& name) { return session_.forward_plan({}, {name}).run({})[0]; };
    const EditedHead edited = edit_head(tuned_, edit, options_.seed, change == HeadChange::Grow ? old_values : nullptr);
    tuning_.notes.push_back(note_on(change, edit, edited));
    tuning_.new_head = edited.weights;
    tuning_.kept.old_count = change == HeadChange::Grow ? head_->classes() : 0;
    tuning_.output = edited.output;
  }

 private:
  OutputMeaning meaning() const {
    const Tensors one = example_of(session_, context_).inputs;
    try {
      return read_output(session_, MicroBatch{0, 1, 2}.of_inputs(session_.batch_layout(), one), tuning_.output);
    } catch (const Error& error) {  // a batch of one may be baked into a shape
      if (error.kind() != ErrorKind::Invalid) throw;
    }
    return read_output(session_, one, tuning_.output);
  }

  void find() {
    const GraphIndex index(tuned_.network.graph);
    head_ = find_head(index, tuning_.output, false);
    if (head_) return;
    head_ = find_head(index, tuning_.output, true);
    if (head_ && meaning().kind == OutputMeaning::Kind::Scores && !is_plainly_probability(index, tuning_.output))
      head_.reset();
  }

  /// Whether the model has the data's classes already, or as many without names.
  bool keeps_head() {
    if (!known_.empty()) return classes_missing_from(known_, named_).empty();
    const int64_t width = head_ ? head_->classes() : output_width();
    if (named_.size() != (width == 1 ? 2 : width)) return false;
    const ClassNames numbers = numbered_classes(std::ssize(named_));
    tuning_.classes = classes_missing_from(numbers, named_).empty() ? numbers : named_;
    tuning_.notes.push_back(
        text("Kept the head: its {} unnamed classes take the data's names, in order.", named_.size()));
    return true;
  }

  /// The declared extent of a vector output, or 0.
  int64_t output_width() const {
    const Port& port = port_named(tuned_.network.graph.outputs, tuning_.output, "output");
    return port.shape && port.shape->size() == 2 ? port.shape->back().extent : 0;
  }

  /// Classes that an earlier fine-tune gave the model are worth keeping. Those of a published model, such as
  /// ImageNet's, are kept only if the data is mostly about them, or could make no classifier alone.
  HeadChange suited_change() const {
    if (!head_) return HeadChange::Attach;
    if (options_.head_classes > 0 || head_->classes() == 1 || known_.size() != head_->classes())
      return HeadChange::Replace;
    const size_t shared = named_.size() - classes_missing_from(known_, named_).size();
    const bool grows =
        context_.resumed_weights ? shared > 0 : is_own_list_ || named_.size() == 1 || 2 * shared >= named_.size();
    return grows ? HeadChange::Grow : HeadChange::Replace;
  }

  ClassNames grown_classes() const {
    if (named_.empty() && known_.empty()) return {};
    ClassNames classes = known_.empty() ? numbered_classes(head_->classes()) : known_;
    for (std::string& name : classes_missing_from(classes, named_)) classes.push_back(std::move(name));
    while (named_.empty() && classes.size() < options_.head_classes) classes.push_back(text("{}", classes.size()));
    return classes;
  }

  int64_t class_count(HeadChange change) const {
    const int64_t named = std::ssize(tuning_.classes);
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

  void aim_at_embedding(HeadEdit& edit) {
    const OutputMeaning output = meaning();
    const Shape& shape = output.shape;
    const auto rank = std::ssize(shape);
    if (rank < 2 || element_count(shape) == 0) {
      fail("output \"{}\" has shape {}, which is no embedding that a head could read", tuning_.output,
           to_string(shape));
    }
    Axes positions = output.batch_first();
    positions.erase(positions.begin());
    int64_t features = rank > 3 ? positions.front() : positions.back();
    if (output.class_axis && output.class_axis != output.batch_axis && !context_.resumed_weights) {
      features = *output.class_axis;
    } else if (rank > 2) {
      tuning_.notes.push_back(
          text("The graph does not tell which axis of \"{}\" holds the features; took axis {}. "
               "LossOptions::output picks another output.",
               tuning_.output, features));
    }
    std::erase(positions, features);
    int64_t position_count = 1;
    for (const int64_t axis : positions) position_count *= shape[axis];

    const bool label_per_position =
        position_count > 1 && example_of(session_, context_).labels.size() == position_count;
    const bool are_tokens = rank == 3 && features == 2;
    edit.kind = rank == 2 || label_per_position ? HeadEdit::Kind::OnVector
                : are_tokens                    ? HeadEdit::Kind::OnTokenMean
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
                  edit.classes, edit.kind == HeadEdit::Kind::OnVector ? "" : "the mean of ", edit.output, edit.features,
                  edited.output);
    }
    return text(change == HeadChange::Grow
                    ? "Grew the head \"{}\" from {} to {} classes; the old ones keep their weights. To drop them, set "
                      "TrainOptions::head_change to replace."
                    : "Replaced the head \"{}\" of {} classes with a new one of {}.",
                head_->branches[0].layer.weight.name, head_->classes(), edit.classes);
  }

  Session& session_;
  const TrainOptions& options_;
  const TuningContext& context_;
  TunedNetwork& tuned_;
  Tuning& tuning_;
  std::optional<Head> head_;
  ClassNames known_;
  bool is_own_list_ = false;
  ClassNames named_;
};

}  // namespace

Batch example_of(const Session& session, const TuningContext& context) {
  const Graph& graph = session.network().graph();
  const BatchLayout& layout = session.batch_layout();
  if (context.data == nullptr || context.data->size() == 0) return {placeholder_inputs(graph, layout, 1)};
  return conformed_batch(graph, layout, context.data->read(iota(1), std::nullopt));
}

void fit_head(Session& session, const TrainOptions& options, const TuningContext& context, TunedNetwork& tuned,
              Tuning& tuning) {
  HeadFitter(session, options, context, tuned, tuning).fit();
}

}  // namespace regio
