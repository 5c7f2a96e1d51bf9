// What a decoder reads of its encoder's result, computed once for each source.
#pragma once

#include "tools/libregio/session/session.hpp"

namespace regio {

class EncodedSource {
 public:
  explicit EncodedSource(std::vector<std::string> values) : values_(std::move(values)) {}

  /// Checks the encoder's inputs for one example, and copies them. False if they are those that are encoded already.
  bool take(const Graph& graph, const Tensors& source);
  const Tensors& inputs() const { return inputs_; }
  /// A text that differs where the inputs' shapes do.
  std::string shapes() const;
  /// Makes variables for the values, from which the session's later plans read them. `feeds` are all inputs.
  void bind(Session& session, const Tensors& feeds);
  /// The plan that fills those.
  Executable& plan(Session& session, const Tensors& feeds) const;
  /// Runs it.
  void encode(Session& session, const Tensors& feeds, const CancelCheck& cancelled);
  bool is_encoded() const { return is_encoded_; }

 private:
  std::vector<std::string> values_;
  Tensors inputs_;
  bool is_encoded_ = false;
  std::map<std::string, Variables> variables_;  ///< By the inputs' shapes, since each plan keeps its own.
};

}  // namespace regio
