// What a decoder that is not told its position reads off the length of its past.
#pragma once

#include "tools/libregio/session/session.hpp"

namespace regio {

/// A padded past misleads such a graph, so the true values are fed in their place: a row of a table of positions, say.
/// A value that only gains entries at its start as the past grows, such as a bias by distance, is right as it is.
class PositionValues {
 public:
  /// All inputs, for one token after so many.
  using FeedsOf = std::function<Tensors(int64_t past)>;

  /// `candidates` are the values that follow from shapes and constants alone.
  explicit PositionValues(std::vector<std::string> candidates = {}) : candidates_(std::move(candidates)) {}

  /// Finds those to feed, for sources of these `shapes`. False if the past cannot be padded.
  bool study(const Session& session, const FeedsOf& feeds_of, const std::string& shapes);
  /// By their names in the graph.
  Tensors at(const Session& session, const FeedsOf& feeds_of, int64_t position);

 private:
  std::vector<std::string> candidates_;
  std::vector<std::string> fed_;
  std::optional<bool> can_pad_;
  std::string shapes_;
  std::vector<Tensors> known_;  ///< By position.
};

}  // namespace regio
