// Where a model computes long texts otherwise than short ones, as Phi-3.5 rotates every key otherwise past 4,096
// tokens.
#pragma once

#include "tools/libregio/session/session.hpp"

namespace regio {

/// The comparisons by which a graph asks how long its text is. It reads that off its inputs, and so would take padding,
/// a part of a prompt or the capacity of a cache for the text. The true answers are therefore fed in their place.
class LengthSwitches {
 public:
  /// All inputs, with no padding, for a text of `length` tokens of which `past` are cached if the model has a cache.
  using FeedsOf = std::function<Tensors(int64_t length, int64_t past)>;

  LengthSwitches() = default;
  LengthSwitches(const Session& session, const FeedsOf& feeds_of);

  /// Whether texts of these lengths get the same answers.
  bool agree(int64_t length, int64_t other) const;
  /// The most tokens, up to `most`, that a text may be padded to. A table for short texts may end where they do.
  int64_t padded_length(int64_t length, int64_t most) const;
  /// The answers, by the names of their values in the graph.
  Tensors feeds(int64_t length) const;

 private:
  /// Whether `base + slope * length` is positive.
  struct Switch {
    std::string name;
    Shape shape;
    bool includes_zero;
    double base;
    double slope;

    bool at(int64_t length) const;
  };

  std::vector<Switch> switches_;
};

/// Whether each of the graph's comparisons of two numbers comes out alike for both inputs.
bool compares_alike(const Session& session, const Tensors& inputs, const Tensors& others);

}  // namespace regio
