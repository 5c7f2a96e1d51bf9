#include "tools/libregio/loss/views.hpp"

#include "geometry/builder/ops.hpp"
#include "tools/libregio/edit/head/pooling.hpp"
#include "tools/libregio/session/feeds.hpp"
#include "tools/libregio/session/name_hints.hpp"

namespace regio {

Tensors inputs_of_view(const Tensors& inputs, int64_t view) {
  Tensors own;
  for (const auto& [name, tensor] : inputs) {
    if (name.starts_with(kArrayPrefix)) continue;
    const auto other = inputs.find(view_feed(view, name));
    own[name] = other == inputs.end() ? tensor : other->second.cast(tensor.dtype());
  }
  return own;
}

// The pooling is that of `predict`, as a network of its own, so that the tuned file's graph does not get it.
Value lower_embedding(const Trace& trace, const LossTerm& term) {
  constexpr int64_t kOpset = 17;
  const std::string mask = hints::kAttentionMask.word;
  const Value output = trace.lower({term.output})[0];
  Bindings given{{term.output, output}};
  if (trace.bindings.contains(mask)) given[mask] = trace.bindings.at(mask);
  TunedNetwork pooling;
  pooling.network.opsets[""] = kOpset;
  pooling.network.metadata = trace.shared.network().metadata;
  for (const auto& [name, value] : given) pooling.network.graph.inputs.push_back({name});
  add_embedding(pooling, term.output, output.rank() > 2);
  return lower(trace.builder, pooling.network, given, output_names(pooling.network.graph))[0];
}

Value lower_views(const Trace& trace, const LossTerm& term, int64_t views) {
  if (trace.bindings.contains(kEmbeddingsFeed)) return trace.bindings.at(kEmbeddingsFeed);
  Values embeddings;
  for (int64_t view = 0; view < views; ++view) {
    Trace own = trace;
    for (auto& [name, value] : own.bindings) {
      const auto other = trace.bindings.find(view_feed(view, name));
      if (other != trace.bindings.end()) value = cast(other->second, value.dtype());
    }
    embeddings.push_back(lower_embedding(own, term));
  }
  return concat(embeddings, 0);
}

}  // namespace regio
