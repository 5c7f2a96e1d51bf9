#include "tools/libregio/train/two_passes.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "tools/libregio/loss/views.hpp"
#include "tools/libregio/session/feeds.hpp"

namespace regio {
namespace {

std::string seed_feed(size_t result) { return text("regio.seed{}", result); }

Values lower_results(const Trace& trace, const Objective& objective) {
  if (objective.compares_views()) return {lower_embedding(trace, objective.measured())};
  return trace.lower(result_names(objective, trace.shared.graph()));
}

/// One view after another, in the order of the results' rows.
std::vector<Minibatch> separate_views(Groups batch) {
  std::vector<Minibatch> all;
  for (int64_t view = 0, first = 0; view < view_count(batch[0].inputs); ++view) {
    for (const Minibatch& group : batch) {
      all.push_back({inputs_of_view(group.inputs, view), {}, group.rows, first});
      first += group.rows;
    }
  }
  return all;
}

/// `whole` gets its `rows` from the first part that is put into it.
void put_rows(const Tensor& part, int64_t first, int64_t rows, Tensor& whole) {
  if (first == 0) whole = Tensor(part.dtype(), with_extent(part.shape(), 0, rows));
  std::copy_n(part.data(), part.size_bytes(), whole.rows(first, rows).data());
}

}  // namespace

std::vector<std::string> result_names(const Objective& objective, const Graph& graph) {
  if (objective.compares_views()) return {kEmbeddingsFeed};
  std::vector<std::string> names;
  for (const std::string& name : objective.values()) {
    if (!name.starts_with(kArrayPrefix) && std::ranges::count(graph.inputs, name, &Port::name) == 0)
      names.push_back(name);
  }
  return names;
}

bool reads_results_only(const Objective& objective, const Recipe& recipe, const Graph& graph, const ModelFacts& facts) {
  if (facts.rows < 2 || recipe.loss.terms.back().source == LossTerm::Source::Replay) return false;
  return std::ranges::all_of(result_names(objective, graph), [&](const std::string& name) {
    const Builder::Result& value = facts.values.at(name);
    const bool is_batch_first = !facts.outputs.contains(name) || facts.outputs.at(name).batch_axis == 0;
    return is_float(value.type) && is_batch_first && !value.shape.empty() && value.shape[0] == facts.rows;
  });
}

Minibatch FirstPass::run(Groups batch, const CancelCheck* cancelled) const {
  require_built<kEmbeddingsPart>();
  if (objective.compares_views()) session.cache_plans(kPlansOfViews);
  Minibatch whole{.targets = {.total = batch[0].targets.total}, .rows = batch.back().first + batch.back().rows};
  if (!objective.compares_views()) whole.inputs = batch[0].inputs;  // the loss may read them
  for (const Minibatch& group : batch) {
    for (const auto& [name, feed] : group.targets.feeds)
      put_rows(feed, group.first, whole.rows, whole.targets.feeds[name]);
  }
  const std::vector<std::string> names = result_names(objective, session.network().graph());
  const int64_t result_rows = whole.rows * view_count(batch[0].inputs);
  for (const Minibatch& group : separate_views(batch)) {
    for (const MicroBatch& part : group.parts(batching)) {
      const Tensors feeds = group.feeds(session.batch_layout(), part);
      const auto define = [&](Trace& trace) {
        trace.context.mode = mode;
        trace.context.examples = part.rows;
        return lower_results(trace, objective);
      };
      Executable& plan = session.plan(mode == Mode::Train ? "training results" : "results", feeds, define, precision);
      if (cancelled == nullptr) {
        for (size_t k = 0; k < names.size(); ++k) {
          const auto& [type, shape] = plan.output_kinds()[k];
          whole.inputs[names[k]] = Tensor(type, with_extent(shape, 0, result_rows));
        }
        break;
      }
      stop_if(*cancelled);
      session.set_random_key({key.seed, key.run, static_cast<uint64_t>(group.first + part.begin)});
      const std::vector<Tensor> results = session.run(plan, feeds, *cancelled);
      for (size_t k = 0; k < names.size(); ++k)
        put_rows(results[k].rows(0, part.end - part.begin), group.first + part.begin, result_rows,
                 whole.inputs[names[k]]);
    }
  }
  return whole;
}

std::vector<Minibatch> seeded_groups(Groups batch, std::span<const Tensor> gradients) {
  std::vector<Minibatch> groups = separate_views(batch);
  for (Minibatch& group : groups) {
    for (size_t k = 0; k < gradients.size(); ++k)
      group.targets.feeds[seed_feed(k)] = gradients[k].rows(group.first, group.first + group.rows);
  }
  return groups;
}

std::vector<Seed> second_pass_seeds(const Trace& trace, const Objective& objective) {
  std::vector<Seed> seeds;
  if (!trace.bindings.contains(seed_feed(0))) return seeds;
  for (const Value& result : lower_results(trace, objective))
    seeds.push_back({result, trace.bindings.at(seed_feed(seeds.size()))});
  return seeds;
}

}  // namespace regio
