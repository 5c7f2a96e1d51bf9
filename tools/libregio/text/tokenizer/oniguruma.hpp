// The patterns of a tokenizer.json are written for Oniguruma, and regio matches with PCRE2.
#pragma once

#include <string>
#include <string_view>

namespace regio::language {

/// The same pattern, for PCRE2 in multiline mode. Refuses by name all that is not known to mean the same.
std::string in_pcre_syntax(std::string_view pattern);

}  // namespace regio::language
