#pragma once

#include "regio/generator.hpp"
#include "tools/libregio/session/random.hpp"

namespace regio {

/// Throws on options that mean nothing.
void check_options(const GenerateOptions& options);

/// The next token, by the options' temperature and top_p. Throws on a NaN.
int64_t sample_token(std::span<const float> logits, const GenerateOptions& options, Random& random);

}  // namespace regio
