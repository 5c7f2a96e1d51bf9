#include "tools/libregio/train/sequences.hpp"

#include "core/parts.hpp"
#include "tools/libregio/session/feeds.hpp"
#include "tools/libregio/session/padding.hpp"

namespace regio {

bool padding_matters(Probe& probe, Session& session, const Objective& objective, const Examples& examples,
                     const CancelCheck& cancelled) {
  if (!kSequencesPart.is_built) return false;
  const std::vector<int64_t> ends = examples.shortest_and_longest();
  if (ends.empty()) return false;
  const Batch padded = examples.read(ends);
  if (probe.facts(padded.inputs, objective.values()).mixing.kind == Mixing::Range) return true;
  if (is_blind_to_padding(session.network().graph())) return false;

  const Batch unpadded = examples.read_unpadded(Positions(ends).first(1));
  const Describe describe = examples.describer(ends);
  const BatchLayout& layout = session.batch_layout();
  const auto first_of = [&](const Batch& batch) {
    return objective.minibatch(batch, describe).feeds(layout, micro_batching_of(layout).cut(1)[0]);
  };
  // A loss near 0 hides a change, so the outputs are compared too, unless they are as long as the sequence.
  const bool labels_each_step = padded.labels.size() != 2 * unpadded.labels.size();
  const auto define = [&](Trace& trace) {
    Values results = labels_each_step ? Values() : trace.lower(objective.values());
    results.push_back(objective.lower(trace).sum);
    return results;
  };
  return !padding_is_harmless(first_of(padded), first_of(unpadded), [&](const Tensors& feeds) {
    session.set_random_key({});
    try {
      return session.run("trial of padding", feeds, define, cancelled);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::Invalid) throw;
      fail("{}, the shortest example: {}", describe(0), error.what());
    }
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
