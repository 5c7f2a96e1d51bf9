#include "tools/libregio/loss/objective.hpp"

#include <algorithm>

#include "core/parts.hpp"
#include "core/text.hpp"
#include "geometry/builder/ops.hpp"
#include "tools/libregio/loss/common_part.hpp"
#include "tools/libregio/session/feeds.hpp"

namespace regio {
namespace {

/// For each example: what turns a weighted term's sum into its weighted mean, times the number of examples.
constexpr const char* kTermFactorFeed = "regio.term_factor";

/// Starts the names of a weighted term's feeds.
std::string term_prefix(size_t term) { return text("regio.term{}/", term); }

}  // namespace

void LoweredLoss::minimise_instead(Value other) {
  minimised = other;
  sum = cast(stop_gradient(sum), other.dtype()) + (other - stop_gradient(other));
}

Value Term::lower_scores(const Trace& trace) const {
  const ScoreLayout& layout = stated.scores;
  Value scores = trace.bindings.at(layout.value);
  if (layout.takes_logits) scores = logits_of(scores, layout.holds);
  return layout.order.empty() ? scores : transpose(scores, layout.order);
}

Tensors Minibatch::feeds(const BatchLayout& layout, const MicroBatch& part) const {
  const bool is_whole = part.end - part.begin == rows && part.rows == rows;
  Tensors all = is_whole ? inputs : part.of_inputs(layout, inputs);
  for (const auto& [name, tensor] : targets.feeds) {
    if (!is_whole && (tensor.rank() == 0 || tensor.shape()[0] != rows)) {
      fail("a gradient of shape {} cannot be split along a batch of {} examples", to_string(tensor.shape()), rows);
    }
    all[name] = is_whole ? tensor : part.of_targets(tensor);
  }
  return all;
}

std::vector<MicroBatch> Minibatch::parts(const MicroBatching& batching) const {
  return (kPacksTexts && is_piece ? MicroBatching() : batching).cut(rows);
}

Objective::Objective(std::vector<std::unique_ptr<Term>> terms) : terms_(std::move(terms)) {
  Names all;
  for (size_t k = terms_.size(); k-- > 0;) {
    const LossTerm& term = terms_[k]->stated;
    if (term.classifies()) measured_ = k;
    for (const std::string& name : terms_[k]->values()) all.insert(name);
    if (!term.labels.empty() && term.labels != kLabelsArray) all.insert(array_feed(term.labels));
  }
  values_.assign(all.begin(), all.end());
}

Targets Objective::targets(const Batch& batch, const Describe& describe) const {
  if (!terms_[0]->stated.weight) return terms_[0]->targets(batch, describe);
  const int64_t rows = batch.labels.shape()[0];
  Targets all{.total = static_cast<double>(rows), .term_totals = std::vector<double>(terms_.size())};
  for (size_t k = 0; k < terms_.size(); ++k) {
    const LossTerm& term = terms_[k]->stated;
    if (!term.weight) continue;
    const Tensor& labels = term.labels.empty() ? batch.labels : data_array(batch, term.labels);
    const Targets own = terms_[k]->targets({batch.inputs, labels}, describe);
    all.term_totals[k] = own.total;
    for (const auto& [name, feed] : own.feeds) all.feeds[term_prefix(k) + name] = feed;
    if (k == measured_) all.class_counts = own.class_counts;
  }
  set_term_factors(all, rows);
  return all;
}

void Objective::set_term_factors(Targets& targets, int64_t rows) const {
  for (size_t k = 0; k < targets.term_totals.size(); ++k) {
    const std::optional<double>& weight = terms_[k]->stated.weight;
    if (!weight) continue;
    const double factor = targets.term_totals[k] > 0 ? *weight * targets.total / targets.term_totals[k] : 0;
    targets.feeds[term_prefix(k) + kTermFactorFeed] = Tensor::of({rows}, std::vector<double>(rows, factor));
  }
}

std::vector<Minibatch> Objective::groups(const std::vector<Batch>& parts, const Describe& describe) const {
  std::vector<Minibatch> groups(parts.size());
  int64_t first = 0;
  for (size_t k = 0; k < parts.size(); first += groups[k++].rows) {
    groups[k] = minibatch(parts[k], [&](int64_t row) { return describe(first + row); });
    groups[k].first = first;
  }
  if (!kSequencesPart.is_built || groups.size() == 1) return groups;
  double total = 0;
  std::vector<double> term_totals(groups[0].targets.term_totals.size());
  for (const Minibatch& group : groups) {
    total += group.targets.total;
    std::ranges::transform(term_totals, group.targets.term_totals, term_totals.begin(), std::plus());
  }
  for (Minibatch& group : groups) {
    group.targets.total = total;
    group.targets.term_totals = term_totals;
    set_term_factors(group.targets, group.rows);
  }
  return groups;
}

LoweredLoss Objective::lower(Trace& trace) const {
  if (kPacksTexts && has_common_part(trace.bindings)) return loss_of_parts(trace, *terms_[0]);
  if (compares_views()) return terms_[0]->lower(trace);
  const Bindings unheld = trace.bindings;  // the step needs the weights themselves
  for (const auto& term : terms_) term->hold(trace);
  const Values lowered = trace.lower(values_);
  Bindings bound = std::exchange(trace.bindings, unheld);
  for (size_t k = 0; k < values_.size(); ++k) bound[values_[k]] = lowered[k];

  LoweredLoss total;
  for (size_t k = 0; k < terms_.size(); ++k) {
    trace.builder.set_origin("the loss");
    const Trace own{trace.builder, trace.shared, trace.cancelled, with_own_names(bound, term_prefix(k)), {},
                    trace.context};
    LoweredLoss loss = terms_[k]->lower(own);
    if (k == measured_) total.figures = loss.figures;
    if (terms_[k]->stated.weight) {
      const Value factor = cast(raster({}, own.bindings.at(kTermFactorFeed)({0})), DType::Float32);
      loss.sum = cast(loss.sum, DType::Float32) * factor;
      loss.count = cast(loss.count, DType::Float32) * factor;
    }
    if (k == 0) bound[kCountBinding] = loss.count;
    if (terms_[k]->stated.weight == 0) continue;
    const Value minimised = loss.minimised_sum();
    total.minimised = total.sum ? total.minimised + cast(minimised, total.sum.dtype()) : minimised;
    total.sum = total.sum ? total.sum + cast(loss.sum, total.sum.dtype()) : loss.sum;
    total.seeds.insert(total.seeds.end(), loss.seeds.begin(), loss.seeds.end());
  }
  if (!total.sum) total.sum = trace.builder.scalar(0);
  return total;
}

bool Objective::mixes_examples() const {
  return std::ranges::any_of(terms_, [](const auto& term) { return term->mixes_examples(); });
}

Tensors Objective::feeds_of_measured(const Tensors& feeds) const {
  return with_own_names(feeds, term_prefix(measured_));
}

int64_t Objective::class_count() const {
  return measured().source == LossTerm::Source::Labels && measured().kind != Loss::Ctc ? measured().label_values() : 0;
}

void Objective::require_known_arrays(const Graph& graph, const Batch& batch) const {
  for (const auto& [feed, tensor] : batch.inputs) {
    if (!feed.starts_with(kArrayPrefix) || std::ranges::count(values_, feed) != 0) continue;
    const size_t view_end = compares_views() ? feed.find('/', kArrayPrefix.size()) : std::string::npos;
    port_named(graph.inputs, feed.substr(view_end == std::string::npos ? kArrayPrefix.size() : view_end + 1), "input");
  }
}

void require_counted_labels(double total) {
  if (total > 0) return;
  fail("no label of the data counts: all are ignored (LossOptions::ignore_index) or have a class weight of 0");
}

}  // namespace regio
