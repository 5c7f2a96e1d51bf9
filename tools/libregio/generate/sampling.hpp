#pragma once

#include "core/built.hpp"
#include "core/text.hpp"
#include "regio/generator.hpp"
#include "tools/libregio/session/random.hpp"

namespace regio {

/// Inlined, it lets the compiler drop what follows.
[[gnu::always_inline]] inline void require_generation() {
  if (kBuildsGeneration) return;
  fail(ErrorKind::Unsupported, "this reduced build cannot run a language model. Add the model to REGIO_MODELS");
}

/// Chooses tokens as Transformers does: by the repetition penalty, then the temperature, top-k and top-p.
class Sampler {
 public:
  /// What `options` leave unset follows the model's `metadata`. Throws on settings that mean nothing.
  /// It refers to `options`.
  Sampler(const GenerateOptions& options, const Metadata& metadata, std::span<const int64_t> prompt);

  /// The one that was given or, for an empty one, the token with which the model's decoder starts.
  std::span<const int64_t> prompt() const { return prompt_; }
  /// The most tokens that the model's decoder takes, or 0.
  int64_t context_length() const { return context_length_; }

  /// The token that follows `tokens`. Throws on a NaN.
  int64_t next(std::span<const float> logits, std::span<const int64_t> tokens);

 private:
  void suppress(const std::vector<int64_t>& tokens);
  int64_t draw(int64_t best);

  const GenerateOptions& options_;
  std::vector<int64_t> prompt_;
  int64_t context_length_;
  std::vector<int64_t> forced_;  ///< A position, its token, the next position, ...
  std::vector<int64_t> suppressed_;
  std::vector<int64_t> suppressed_first_;  ///< After the prompt and the forced tokens.
  double temperature_;
  double top_p_;
  double top_k_;
  double repetition_penalty_;
  Random random_;
  std::vector<float> scores_;
};

}  // namespace regio
