// The memory of one past of a decoder.
#pragma once

#include "core/variable.hpp"
#include "tools/libregio/generate/token_ports.hpp"

namespace regio {

/// A graph that appends to its past wants the newest token in the last slot. Rather than move the tokens, the variable
/// slides over them. The slots before the first token then show other memory, which the graph's mask hides.
class TokenCache {
 public:
  TokenCache(const TokenPorts::Cache& port, const Shape& shape, bool slides);

  const std::shared_ptr<Variable>& variable() const { return variable_; }
  /// If it slides, puts the last of so many tokens in the last slot.
  void end_after(int64_t tokens) const;
  /// Makes another variable, and keeps the tokens.
  void enlarge(int64_t capacity);

 private:
  void allocate(DType type, const Shape& shape);
  int64_t run_bytes() const { return variable_->shape()[TokenPorts::kTokenAxis] * token_bytes_; }
  std::byte* first_token() const { return memory_.data() + (slides_ ? run_bytes() : 0); }

  bool slides_;
  Axes layout_;
  int64_t token_bytes_ = 0;  ///< From one token to the next. Memory is runs of all tokens; sliding takes one more.
  Tensor memory_;
  std::shared_ptr<Variable> variable_;
};

}  // namespace regio
