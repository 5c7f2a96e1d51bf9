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
  Sampler(const GenerateOptions& options, const Metadata& metadata);

  /// The token that follows `tokens`. Throws on a NaN.
  int64_t next(std::span<const float> logits, std::span<const int64_t> tokens);

 private:
  int64_t draw(int64_t best);

  double temperature_;
  double top_p_;
  double top_k_;
  double repetition_penalty_;
  Random random_;
  std::vector<float> scores_;
};

}  // namespace regio
