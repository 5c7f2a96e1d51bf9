#include "geometry/train/preparation.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "geometry/train/examples.hpp"
#include "geometry/train/feeds.hpp"
#include "geometry/train/lora.hpp"
#include "geometry/train/micro_batches.hpp"
#include "geometry/train/recipe.hpp"

namespace regio {
namespace {

/// Decides what the classes of the data or of the options mean for the head, and does it.
class HeadFitter {
 public:
  HeadFitter(const std::shared_ptr<const ReadyNetwork>& base, const TrainOptions& options, Dataset* data,
             const Backend& backend)
      : session_(base, backend.fork(1), 1, true),
        options_(options),
        data_(data),
        output_(end_of_output(GraphIndex(base->graph()), options.loss.output).output),
        head_(find_head(GraphIndex(base->tuned().network.graph), output_)),
        known_(recorded_classes(base->network().metadata)),
        named_(data != nullptr ? data->class_names() : ClassNames{}) {}

  /// Gives the output that the labels are for.
  std::string fit(TunedNetwork& tuned, Preparation& result) {
    result.classes = known_;
    const bool asked = options_.head_classes > 0 || options_.head_change != HeadChange::Auto;
    if (!asked && (named_.empty() || keeps_head(result))) return output_;
    if (named_.empty() && options_.head_classes == 0)
      fail("a new head needs a number of classes, or data that names them");

    const HeadChange change = options_.head_change != HeadChange::Auto ? options_.head_change : suited_change();
    if (change != HeadChange::Attach && !head_) {
      fail("output \"{}\" does not come from a layer that can be changed; attach a head to it", output_);
    }
    result.classes = change == HeadChange::Grow ? grown_classes() : named_;
    const auto named = static_cast<int64_t>(result.classes.size());
    HeadEdit edit{HeadEdit::Kind::Resize, options_.head_classes > 0 ? options_.head_classes : named, 0, output_};
    if (named == 1) fail("the data names one class, \"{}\", but a classifier needs two or more", named_[0]);
    if (named > 0 && edit.classes != named && !(edit.classes == 1 && named == 2)) {
      fail("a head of {} classes was asked for, but there are {} named classes", edit.classes, named);
    }
    if (change == HeadChange::Grow && edit.classes < head_->classes()) {
      fail("a head of {} classes cannot grow to {}", head_->classes(), edit.classes);
    }
    if (change == HeadChange::Attach) aim_at_embedding(edit);

    const ConstantOf old_values = [&](const std::string& name) { return session_.forward_plan({}, {name}).run({})[0]; };
    const EditedHead edited = edit_head(tuned, edit, options_.seed, change == HeadChange::Grow ? old_values : nullptr);
    result.fresh.head = edited.weights;
    result.notes.push_back(note_on(change, edit, edited));
    return edited.output;
  }

 private:
  /// Whether the model has the data's classes already, or as many without names.
  bool keeps_head(Preparation& result) {
    if (!known_.empty()) return classes_missing_from(known_, named_).empty();
    const int64_t width = head_ ? head_->classes() : output_width();
    if (named_.size() != (width == 1 ? 2 : width)) return false;
    const ClassNames numbers = numbered_classes(static_cast<int64_t>(named_.size()));
    result.classes = classes_missing_from(numbers, named_).empty() ? numbers : named_;
    result.notes.push_back(
        text("Kept the head: its {} unnamed classes take the data's names, in order.", named_.size()));
    return true;
  }

  /// The declared extent of a vector output, or 0.
  int64_t output_width() const {
    const Port& port = port_named(session_.network().graph().outputs, output_, "output");
    return port.shape && port.shape->size() == 2 ? port.shape->back().extent : 0;
  }

  HeadChange suited_change() const {
    if (!head_) return HeadChange::Attach;
    const bool shares = classes_missing_from(known_, named_).size() < named_.size();
    return shares && options_.head_classes == 0 && head_->classes() > 1 ? HeadChange::Grow : HeadChange::Replace;
  }

  ClassNames grown_classes() const {
    if (named_.empty() && known_.empty()) return {};
    ClassNames classes = known_.empty() ? numbered_classes(head_->classes()) : known_;
    for (std::string& name : classes_missing_from(classes, named_)) classes.push_back(std::move(name));
    while (named_.empty() && classes.size() < options_.head_classes) classes.push_back(text("{}", classes.size()));
    return classes;
  }

  void aim_at_embedding(HeadEdit& edit) const {
    const Graph& graph = session_.network().graph();
    const int64_t rows = std::max<int64_t>(fixed_batch(graph), 1);
    const Batch example =
        data_ != nullptr ? Examples(*data_, graph, named_).first(1) : Batch{placeholder_inputs(graph, 1)};
    const Shape shape = session_.shapes_of(RowRange{1, 0, 1, rows}.of_inputs(example.inputs), {output_})[0];
    if (shape.size() < 2 || element_count(shape) == 0) {
      fail("output \"{}\" has shape {}, which is no embedding that a head could read", output_, to_string(shape));
    }
    const bool label_per_token = example.labels.size() > 1 && example.labels.size() == shape[1];
    edit.kind = shape.size() > 3                        ? HeadEdit::Kind::OnSpatialMean
                : shape.size() == 3 && !label_per_token ? HeadEdit::Kind::OnTokenMean
                                                        : HeadEdit::Kind::OnVector;
    edit.features = shape.size() > 3 ? shape[1] : shape.back();
  }

  std::string note_on(HeadChange change, const HeadEdit& edit, const EditedHead& edited) const {
    if (change == HeadChange::Attach) {
      return text("Attached a head of {} classes to {}\"{}\" ({} features), as the new first output \"{}\".",
                  edit.classes, edit.kind == HeadEdit::Kind::OnVector ? "" : "the mean of ", output_, edit.features,
                  edited.output);
    }
    return text(change == HeadChange::Grow
                    ? "Grew the head \"{}\" from {} to {} classes; the old ones keep their weights."
                    : "Replaced the head \"{}\" of {} classes with a new one of {}.",
                head_->weight.name, head_->classes(), edit.classes);
  }

  Session session_;
  const TrainOptions& options_;
  Dataset* data_;
  std::string output_;
  std::optional<Head> head_;
  ClassNames known_;
  ClassNames named_;
};

std::string note_on_trainables(const TrainableChoice& choice) {
  int64_t tensors = 0;
  int64_t values = 0;
  for (const WeightChoice& weight : choice.weights) {
    tensors += weight.trains ? 1 : 0;
    values += weight.trains ? element_count(weight.shape) : 0;
  }
  return text("Training {} values in {} of {} float tensors.", values, tensors, choice.weights.size());
}

}  // namespace

Preparation prepare_network(const std::shared_ptr<const ReadyNetwork>& base, const TrainOptions& options, Dataset* data,
                            const Backend& backend) {
  check_options(options);
  Preparation result;
  TunedNetwork tuned = base->tuned();
  const std::string output = HeadFitter(base, options, data, backend).fit(tuned, result);
  if (data != nullptr) {
    for (const auto& [key, value] : data->metadata()) tuned.network.metadata[key] = value;
  }
  record_classes(tuned.network.metadata, result.classes);
  if (options.lora.rank > 0) {
    result.fresh.adapters = add_adapters(tuned, options.lora, result.fresh.head, options.seed);
    result.notes.push_back(text("LoRA of rank {} adapts {} weights.", options.lora.rank, tuned.adapters.size()));
  }

  result.network = std::make_shared<const ReadyNetwork>(std::move(tuned));
  result.end = end_of_output(GraphIndex(result.network->graph()), output);
  result.choice = choose_trainables(result.network->network(), options.train, result.fresh, output);
  result.notes.push_back(note_on_trainables(result.choice));
  return result;
}

}  // namespace regio
