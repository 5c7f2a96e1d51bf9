// The operators of ONNX's default domain that have a rule.
#pragma once

#include "geometry/rule.hpp"

namespace regio {

constexpr int64_t kOldestOpset = 1;
constexpr int64_t kNewestOpset = 27;

enum class Gradient : uint8_t {
  Yes,
  Copy,             ///< Yes, and it only moves the elements of input 0, so quantised ones keep their gradient too.
  StraightThrough,  ///< Rounding counts as the identity.
  Steps,            ///< Its float results are piecewise constant.
  Discrete,         ///< Its results are integers or bool.
  Constant,         ///< Its results depend on no float's value.
};

/// Whether this build holds the rule of `op`. Defining REGIO_OPERATORS as a list such as "Conv,Relu" keeps only those.
constexpr bool is_built([[maybe_unused]] std::string_view op) {
#ifdef REGIO_OPERATORS
  for (std::string_view rest = REGIO_OPERATORS; !rest.empty();) {
    const std::string_view first = rest.substr(0, rest.find(','));
    if (first == op) return true;
    rest.remove_prefix(std::min(rest.size(), first.size() + 1));
  }
  return false;
#else
  return true;
#endif
}

/// A row of the table. It is made while compiling, so the code of a rule that is left out is never linked.
struct RuleInfo {
  using Function = Outputs (*)(Rule&);
  static constexpr uint8_t kVariadic = 255;

  consteval RuleInfo(const char* name, uint8_t first_opset, uint8_t inputs, Gradient kind, Function rule,
                     const char* note = "")
      : op(name),
        limits(note),
        function(is_built(name) ? rule : nullptr),
        since(first_opset),
        most_inputs(inputs),
        gradient(kind) {}

  const char* op;
  const char* limits;
  Function function;  ///< Null when left out of this build.
  uint8_t since;      ///< The opset that introduced the operator.
  uint8_t most_inputs;
  Gradient gradient;
};
using RuleRows = std::span<const RuleInfo>;

struct RuleFamily {
  const char* title;
  RuleRows (*rows)();
};

std::span<const RuleFamily> rule_families();
/// Null for an unknown operator.
const RuleInfo* find_rule(std::string_view op);

}  // namespace regio
