// From the options to the objective.
#include <algorithm>
#include <cmath>

#include "core/parts.hpp"
#include "core/text.hpp"
#include "schema/onnx/onnx_source.hpp"
#include "tools/libregio/loss/terms.hpp"
#include "tools/libregio/recipe/loss_terms.hpp"
#include "tools/libregio/recipe/tuning.hpp"
#include "tools/libregio/session/feeds.hpp"

namespace regio {
namespace {

std::unique_ptr<Objective> objective_of_kind(const Session& session, const std::string& output,
                                             const LossOptions& options, const Batch& sample) {
  return (options.kind == Loss::Ctc ? ctc_objective : label_objective)(session, output, options, sample);
}

std::unique_ptr<Objective> objective_of_terms(const Session& session, const std::string& output,
                                              const LossOptions& options, const Batch& sample) {
  require_built<kLossesPart>();
  std::vector<WeightedObjective> terms;
  for (const LossTerm& term : loss_terms(options)) {
    const std::string scored = labelled_output(session.network().graph(), term.output.empty() ? output : term.output);
    const Batch labelled{sample.inputs, data_array(sample, term.labels)};
    LossOptions own{.kind = term.kind, .ignore_index = options.ignore_index};
    std::unique_ptr<Objective> objective = objective_of_kind(session, scored, own, labelled);
    if (objective->class_count() > 0 && objective->tally()) {  // smoothing and class weights are for classifiers
      own.label_smoothing = options.label_smoothing;
      own.class_weights = options.class_weights;
      objective = objective_of_kind(session, scored, own, labelled);
    }
    terms.push_back({std::move(objective), term.labels, term.weight});
  }
  return sum_objective(std::move(terms));
}

/// What tallies the pixels of an output, if the labels are masks for it. Otherwise null.
std::unique_ptr<Objective> mask_objective(const Session& session, const std::string& output, int64_t ignore_index,
                                          const Batch& sample) {
  const auto is_whole = [](double label) { return label == std::floor(label); };
  if (sample.labels.rank() < 3 || !std::ranges::all_of(sample.labels.to_vector<double>(), is_whole)) return nullptr;
  try {
    LossOptions options{.ignore_index = ignore_index};
    std::unique_ptr<Objective> objective = label_objective(session, output, options, sample);
    options.kind = Loss::BinaryCrossEntropy;
    if (!objective->tally()) objective = label_objective(session, output, options, sample);
    objective->targets(sample, [](int64_t /*row*/) { return std::string(); });
    return objective;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Invalid) throw;
    return nullptr;
  }
}

/// The caller's loss tells nothing of how good masks are, so these are tallied beside it.
std::unique_ptr<Objective> objective_of_graph(const Session& session, const std::string& output,
                                              const LossOptions& options, const Batch& sample) {
  require_built<kLossesPart>();
  std::unique_ptr<Objective> loss = graph_objective(session, output, options, sample);
  if (std::ranges::count(loss->values(), output) == 0) return loss;
  std::unique_ptr<Objective> masks = mask_objective(session, output, options.ignore_index, sample);
  if (!masks) return loss;
  std::vector<WeightedObjective> terms;
  terms.push_back({std::move(loss)});
  terms.push_back({.objective = std::move(masks), .weight = 0});
  return sum_objective(std::move(terms));
}

}  // namespace

const Tensor& data_array(const Batch& batch, const std::string& name) {
  if (name == kLabelsArray && batch.labels.size() > 0) return batch.labels;
  for (const std::string& feed : {array_feed(name), name}) {
    if (batch.inputs.contains(feed)) return batch.inputs.at(feed);
  }
  fail(
      "the data has no array \"{}\" for the loss to read. Add one, or name the loss's input after an array of the data "
      "or an output of the model",
      name);
}

void require_known_arrays(const Graph& graph, const Objective& objective, const Batch& batch) {
  const std::vector<std::string> read = objective.values();
  for (const auto& [feed, tensor] : batch.inputs) {
    if (!feed.starts_with(kArrayPrefix) || std::ranges::count(read, feed) != 0) continue;
    port_named(graph.inputs, feed.substr(kArrayPrefix.size()), "input");
  }
}

std::string own_loss_identity(const LossOptions& options) {
  if (!options.file.empty()) return text(" file {:016x}", fingerprint(*read_onnx_file(options.file, {}).source));
  if (options.rule) return " rule";
  if (!options.minimize.empty()) return " minimize " + options.minimize;
  std::string terms;
  for (const std::string& term : options.terms) terms += " " + term;
  return terms;
}

std::unique_ptr<Objective> choose_objective(const Session& session, const std::string& output,
                                            const LossOptions& options, const Batch& sample) {
  if (!has_own_loss(options) && sample.labels.size() == 0) fail("the batch has no labels");
  const auto choose = !options.terms.empty()  ? objective_of_terms
                      : has_own_loss(options) ? objective_of_graph
                                              : objective_of_kind;
  std::unique_ptr<Objective> objective = choose(session, output, options, sample);
  require_known_arrays(session.network().graph(), *objective, sample);
  return objective;
}

}  // namespace regio
