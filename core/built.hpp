// What a reduced build holds. Defining REGIO_OPERATORS as a list such as "Conv,Relu" keeps only those operators, and
// only the machinery that they can reach.
#pragma once

#include <algorithm>
#include <string_view>

#include "core/parts.hpp"

namespace regio {

#ifdef REGIO_OPERATORS
constexpr std::string_view kBuiltOperators = REGIO_OPERATORS;
#else
constexpr std::string_view kBuiltOperators;
#endif
constexpr bool kIsReduced = !kBuiltOperators.empty();

constexpr bool is_built(std::string_view op) {
  for (std::string_view rest = kBuiltOperators; !rest.empty();) {
    const std::string_view first = rest.substr(0, rest.find(','));
    if (first == op) return true;
    rest.remove_prefix(std::min(rest.size(), first.size() + 1));
  }
  return !kIsReduced;
}

/// Whether an operator is built that has one of these in its name.
template <class... Parts>
constexpr bool builds_any_like(Parts... parts) {
  return !kIsReduced || (... || (kBuiltOperators.find(parts) != std::string_view::npos));
}

/// A language model looks its tokens up.
constexpr bool kBuildsGeneration = builds_any_like("Gather", "Embed", "OneHot");
/// Attention is an operator, or is spelt with a softmax.
constexpr bool kBuildsAttention = builds_any_like("Attention", "Softmax");
/// The CTC loss is a scan too.
constexpr bool kBuildsScans = builds_any_like("GRU", "LSTM", "Loop", "RNN", "Scan") || kLossesPart.is_built;

}  // namespace regio
