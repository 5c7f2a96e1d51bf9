// What the inputs of a model that takes tokens are for. Exporters agree on their names.
#pragma once

#include "core/ir/graph.hpp"
#include "tools/libregio/session/name_hints.hpp"

namespace regio {

/// The output that extends a past; empty if there is none.
std::string present_of(const Graph& graph, const Port& past);

struct TokenPorts {
  /// The graph must outlive it.
  explicit TokenPorts(const Graph& graph);

  /// Throws unless there are ids, and no input of another kind than those below.
  void require_known() const;
  /// All inputs but the caches, for `tokens` [batch, length] of which the first is at `first_position`.
  Tensors feeds(const Tensor& tokens, const Tensor& attended, int64_t first_position, bool has_past) const;
  /// All inputs, for texts that start with these tokens.
  Tensors first_feeds(const Tensor& tokens, const Tensor& attended) const;

  /// What the model carries from one call to the next: keys or values, as [batch, heads, tokens, head size], or a state
  /// of a fixed size, such as a convolution's, which starts as zeros.
  struct Cache {
    const Port* past;
    std::string present;  ///< The output that extends it; empty if there is none.
    bool has_tokens;      ///< It holds keys or values.

    /// A head size that the file leaves open is 0.
    Shape shape(int64_t batch, int64_t tokens) const;
    DType type() const;
    bool holds_keys() const { return hints::kCachedKeys.fits(past->name); }
  };
  static constexpr int64_t kTokenAxis = 2;

  const Port* ids = nullptr;
  const Port* mask = nullptr;
  const Port* positions = nullptr;
  const Port* token_types = nullptr;
  const Port* cache_switch = nullptr;  ///< Chooses the branch of a merged decoder.
  std::vector<Cache> caches;
  const Port* unknown = nullptr;
};

}  // namespace regio
