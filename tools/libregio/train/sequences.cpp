#include "tools/libregio/train/sequences.hpp"

#include <algorithm>
#include <utility>

#include "core/built.hpp"
#include "core/parts.hpp"
#include "tools/libregio/generate/length_switches.hpp"
#include "tools/libregio/generate/token_ports.hpp"
#include "tools/libregio/session/feeds.hpp"
#include "tools/libregio/session/joined_names.hpp"
#include "tools/libregio/session/padding.hpp"

namespace regio {
namespace {

/// Scores for so many classes at each step are too large to hold, and their loss is never near 0 for long.
constexpr int64_t kLeastVocabulary = 256;

/// A decoder with a cache is causal, so no token sees what follows it, unless the graph asks for their number. It is
/// spared the trial, whose rounding four-bit weights would blow up.
bool is_plain_decoder(const Session& session, const Tensors& padded, const Tensors& unpadded) {
  if (!kBuildsGeneration) return false;
  const Graph& graph = session.network().graph();
  if (kSeveralFilesPart.is_built && padded.contains(kDecoderIds) && GraphIndex(graph).producer(kEncoded) != nullptr) {
    // So is one after an encoder, whose own inputs may be padded though.
    return std::ranges::all_of(required_inputs(graph), [&](const Port* input) {
      return input->name == kDecoderIds || padded.at(input->name).shape() == unpadded.at(input->name).shape();
    });
  }
  const TokenPorts ports(graph);
  const auto branches = [](const Node& node) { return !subgraphs_of(node).empty(); };
  return ports.ids != nullptr && !ports.caches.empty() && std::ranges::none_of(graph.nodes, branches) &&
         compares_alike(session, padded, unpadded);
}

/// The first entries of each axis, as many as `shape` has.
Tensor corner_of(Tensor tensor, const Shape& shape) {
  for (int64_t axis = 0; axis < tensor.rank() && axis < std::ssize(shape); ++axis) {
    if (tensor.shape()[axis] > shape[axis]) tensor = take_rows(tensor, iota(shape[axis]), axis);
  }
  return tensor;
}

/// Tries the first of two examples alone, and padded to the second.
bool fails_trial(Probe& probe, Session& session, const Objective& objective, const Examples& examples, Positions pair,
                 const CancelCheck& cancelled) {
  const Batch padded = examples.read(pair);
  if (probe.facts(padded.inputs, objective.values()).mixing.kind == Mixing::Range) return true;
  if (objective.compares_views() && !is_told_of_padding(session.network().graph()))
    return has_open_lengths(session.network().graph(), session.batch_layout());
  const Batch unpadded = examples.read_unpadded(pair.first(1));
  const Describe describe = examples.describer(pair);
  const BatchLayout& layout = session.batch_layout();
  const Minibatch wide =
      objective.minibatch({MicroBatch{0, 1, 1}.of_inputs(layout, padded.inputs), padded.labels.rows(0, 1)}, describe);
  const Minibatch own = objective.minibatch(unpadded, describe);
  if (total_bytes(wide.inputs) == total_bytes(own.inputs)) return false;
  if (wide.targets.total != own.targets.total || wide.targets.term_totals != own.targets.term_totals) return true;

  const bool labels_each_step = padded.labels.size() != 2 * unpadded.labels.size();
  if (!labels_each_step && !is_told_of_padding(session.network().graph())) return true;
  const MicroBatch alone = micro_batching_of(layout).cut(1)[0];
  const Tensors wide_feeds = wide.feeds(layout, alone);
  const Tensors own_feeds = own.feeds(layout, alone);
  if (labels_each_step && is_plain_decoder(session, wide_feeds, own_feeds)) return false;

  // A loss near 0 hides a change, so the outputs are compared too, as far as the example goes.
  const bool is_vast = labels_each_step && objective.class_count() >= kLeastVocabulary;
  if (is_vast && own.targets.total == 0) return true;
  const auto define = [&](Trace& trace) {
    if (objective.compares_views()) return objective.lower(trace).figures;
    Values results = is_vast ? Values() : trace.lower(objective.values());
    results.push_back(objective.lower(trace).sum);
    return results;
  };
  std::vector<Shape> own_shapes;
  return !padding_is_harmless(wide_feeds, own_feeds, [&](const Tensors& feeds) {
    session.set_random_key({});
    std::vector<Tensor> results;
    try {
      const char* purpose = is_vast ? "loss on trial" : "outputs on trial";
      results = session.run(session.plan(purpose, feeds, define, kTrialPrecision), feeds, cancelled);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::Invalid) throw;
      fail("{}, without padding: {}", describe(0), error.what());
    }
    for (size_t k = 0; k < results.size(); ++k) {
      if (k == own_shapes.size()) own_shapes.push_back(results[k].shape());
      results[k] = corner_of(results[k], own_shapes[k]);
    }
    return results;
  });
}

}  // namespace

bool padding_matters(Probe& probe, Session& session, const Objective& objective, const Examples& examples,
                     const CancelCheck& cancelled) {
  if (!kSequencesPart.is_built) return false;
  const auto length = [&](int64_t position) { return examples.length_of(position); };
  return std::ranges::any_of(trial_pairs(examples.size(), length), [&](const std::vector<int64_t>& pair) {
    return fails_trial(probe, session, objective, examples, pair, cancelled);
  });
}

void require_enough_frames(const Session& session, const LossRecipe& loss, const Examples& examples,
                           const CancelCheck& cancelled) {
  if (!kLossesPart.is_built) return;
  const BatchLayout& layout = session.batch_layout();
  for (LossTerm term : loss.terms) {
    if (term.source != LossTerm::Source::Labels || term.kind != Loss::Ctc || term.scores.frames > 0) continue;
    int64_t traced_bytes = -1;
    for (int64_t number = 0; number < examples.size(); ++number) {  // by length, so that each is traced once
      stop_if(cancelled);
      const std::vector<int64_t> position = examples.in_turn(1, number);
      Batch example = examples.read_groups(position)[0];
      if (const int64_t bytes = total_bytes(example.inputs); bytes != std::exchange(traced_bytes, bytes)) {
        const Tensors inputs = micro_batching_of(layout).cut(1)[0].of_inputs(layout, example.inputs);
        const Shape shape = session.shapes_of(inputs, {term.scores.value})[0];
        term.scores.frames = shape[term.scores.order.empty() ? 1 : term.scores.order[1]];
      }
      if (!term.labels.empty()) example.labels = data_array(example, term.labels);
      ctc_term(term)->targets(example, examples.describer(position));
    }
  }
}

}  // namespace regio
