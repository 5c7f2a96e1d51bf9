#include "tools/libregio/train/evaluation.hpp"

#include <cmath>

#include "core/arithmetic.hpp"
#include "tools/libregio/loss/boxes.hpp"
#include "tools/libregio/loss/common_part.hpp"
#include "tools/libregio/session/non_finite.hpp"
#include "tools/libregio/tasks/task.hpp"
#include "tools/libregio/train/packing.hpp"
#include "tools/libregio/train/two_passes.hpp"

namespace regio {
namespace {

double loss_among(const std::vector<Tensor>& results) { return results.back().to_vector<double>()[0]; }

/// Tries the examples of a micro-batch alone, each padded to `rows` so that it needs no new plan.
[[noreturn]] void fail_on_nan(const EvaluationSetup& setup, const Minibatch& batch, const MicroBatch& part,
                              int64_t rows, const Describe& describe) {
  Session& session = setup.session;
  const auto loss = [&](Trace& trace) { return Values{setup.objective.lower(trace).sum}; };
  for (int64_t row = part.begin; row < part.end; ++row) {
    const Tensors feeds = batch.feeds(session.batch_layout(), {row, row + 1, rows});
    if (!std::isnan(loss_among(session.run(evaluation_plan(session, setup.objective, feeds), feeds, {})))) continue;
    fail(
        "{}: the loss of this example is NaN{}. Mend or remove it or, if training has led here, lower "
        "TrainOptions::learning_rate",
        describe(batch.first + row), place_not_finite(session, feeds, loss));
  }
  fail("the loss of the examples from {} to {} together is NaN{}", describe(batch.first + part.begin),
       describe(batch.first + part.end - 1),
       place_not_finite(session, batch.feeds(session.batch_layout(), part), loss));
}

/// Whether the model's results are gathered before the loss is taken. A loss of the caller's own gets micro-batches
/// that the file does not ask for only from a step that takes two passes.
bool gathers_results(const Session& session, const Objective& objective, const MicroBatching& parts) {
  const bool is_cut = objective.mixes_examples() && parts.size > 0 && session.batch_layout().fixed_size == 0;
  return kEmbeddingsPart.is_built && (objective.compares_views() || is_cut);
}

std::shared_ptr<Packing> packing_for(const EvaluationSetup& setup, const Examples& examples,
                                     const CancelCheck& cancelled) {
  Session& session = setup.session;
  std::shared_ptr<Packing> packing = Packing::of(session, *setup.probe, setup.objective, examples, setup.batch_size,
                                                 ceil_div(examples.size(), setup.batch_size), cancelled);
  if (!packing) return nullptr;
  const auto positions_of = [&](int64_t number) { return packing->sorted().in_turn(setup.batch_size, number); };
  const auto plan = [&](const Minibatch& piece) {
    evaluation_plan(session, setup.objective, piece.feeds(session.batch_layout(), piece.parts({})[0]));
  };
  // The batches come by length, so few plans are needed at a time.
  const MicroBatching& parts = setup.micro_batching;
  packing->choose({positions_of, plan, parts.singly ? 1 : parts.size, true, setup.note}, cancelled);
  return packing;
}

/// See kPhotosFeed. Data that does not say where its photos lie has boxes that nothing bounds.
Tensor photo_edges(const Examples& examples, Positions positions) {
  std::vector<float> edges;
  for (const int64_t position : positions) {
    const std::optional<Placement> photo = examples.placement_of(position);
    if (!photo) {
      edges.insert(edges.end(), {-INFINITY, -INFINITY, INFINITY, INFINITY});
      continue;
    }
    const double right = photo->left + static_cast<double>(photo->width) * photo->scale_x;
    const double bottom = photo->top + static_cast<double>(photo->height) * photo->scale_y;
    for (const double edge : {photo->left, photo->top, right, bottom}) edges.push_back(static_cast<float>(edge));
  }
  return Tensor::of({std::ssize(positions), 4}, edges);
}

}  // namespace

Executable& evaluation_plan(Session& session, const Objective& objective, const Tensors& feeds) {
  return session.plan("evaluation of ", feeds, [&](Trace& trace) {
    LoweredLoss loss = objective.lower(trace);
    loss.figures.push_back(loss.sum);
    return loss.figures;
  });
}

void plan_evaluation(Session& session, const Objective& objective, const Minibatch& batch, const MicroBatching& parts) {
  const bool gathers = gathers_results(session, objective, parts);
  const Minibatch whole = gathers ? FirstPass{session, objective, parts}.run({&batch, 1}, nullptr) : batch;
  const MicroBatch first = (gathers ? MicroBatching() : parts).cut(batch.rows)[0];
  evaluation_plan(session, objective, whole.feeds(session.batch_layout(), first));
}

int64_t metric_bytes(const Objective& objective, const Examples& examples) {
  constexpr int64_t kIndexBytes = 128;
  if (!objective.compares_views()) return 0;
  return examples.size() * examples.views() *
         (objective.measured().scores.classes * int64_t{sizeof(float)} + kIndexBytes);
}

Evaluation evaluate_examples(const EvaluationSetup& setup, const Examples& examples, const CancelCheck& cancelled,
                             const ReadExamples& read) {
  Session& session = setup.session;
  Evaluation evaluation{examples.size()};
  const LossTerm& measured = setup.objective.measured();
  const std::unique_ptr<Metric> metric = task_of(measured.task()).metric(measured);
  const bool gathers = gathers_results(session, setup.objective, setup.micro_batching);
  const MicroBatching micro_batching = gathers                            ? MicroBatching()
                                       : setup.objective.mixes_examples() ? micro_batching_of(session.batch_layout())
                                                                          : setup.micro_batching;
  const bool may_pack = kPacksTexts && setup.probe != nullptr && !read;
  const std::shared_ptr<Packing> packing = may_pack ? packing_for(setup, examples, cancelled) : nullptr;
  const bool packs = kPacksTexts && packing;
  double total = 0;
  for (int64_t number = 0; number < ceil_div(examples.size(), setup.batch_size); ++number) {
    const std::vector<int64_t> positions = (packs ? packing->sorted() : examples).in_turn(setup.batch_size, number);
    const Describe describe = examples.describer(positions);
    std::vector<Minibatch> groups =
        packs ? packing->pieces(positions)
              : setup.objective.groups(read ? read(positions) : examples.read_groups(positions), describe);
    if (gathers) groups = {FirstPass{session, setup.objective, setup.micro_batching}.run(groups, &cancelled)};
    total += groups[0].targets.total;
    for (const Minibatch& group : groups) {
      for (const MicroBatch& part : group.parts(micro_batching)) {
        stop_if(cancelled);
        session.set_random_key({.run = static_cast<uint64_t>(positions[group.first + part.begin])});
        const Tensors feeds = group.feeds(session.batch_layout(), part);
        const std::vector<Tensor> results =
            session.run(evaluation_plan(session, setup.objective, feeds), feeds, cancelled);
        if (std::isnan(loss_among(results))) {
          if (!packs && !gathers) fail_on_nan(setup, group, part, part.rows, describe);
          const Minibatch whole = setup.objective.minibatch(examples.read(positions), describe);
          fail_on_nan(setup, whole, whole.parts({})[0], 1, describe);
        }
        evaluation.loss += loss_among(results);
        if (!metric) continue;
        Tensors labels = setup.objective.feeds_of_measured(feeds);
        if (kBoxesPart.is_built && measured.task() == TaskKind::Detection)
          labels[kPhotosFeed] =
              photo_edges(examples, std::span(positions).subspan(group.first + part.begin, part.end - part.begin));
        metric->add(labels, results);
        if (const Tensor* weights = packs ? common_weights(feeds) : nullptr)
          metric->add({{kWeightsFeed, *weights}}, std::span(results).subspan(results.size() / 2));
      }
    }
  }
  require_counted_labels(total);
  evaluation.loss /= total;
  if (metric) metric->report(setup.classes, evaluation);
  return evaluation;
}

}  // namespace regio
