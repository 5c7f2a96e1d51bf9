#pragma once

#include "tools/libregio/text/tokenizer/stages.hpp"

namespace regio::language {

/// SentencePiece's table of replacements, which a tokenizer.json holds in base64.
Normalizer precompiled_normalizer(const std::string& base64);

}  // namespace regio::language
