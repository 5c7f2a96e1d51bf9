// The operators that have a rule.
#pragma once

#include "core/built.hpp"
#include "geometry/rules/roles.hpp"
#include "geometry/rules/rule.hpp"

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

/// A row of the table.
struct RuleInfo {
  using Function = Outputs (*)(Rule&);

  /// `name` is the operator, after its domain and a dot unless that is ONNX's own: "com.microsoft.QGemm".
  consteval RuleInfo(std::string_view name, uint8_t first_opset, Operands roles, Gradient kind, Function rule,
                     const char* attribute_names = "", const char* note = "")
      : full_name(name.data()),
        op(name.data() + (name.rfind('.') + 1)),
        attributes(attribute_names),
        limits(kIsReduced ? "" : note),
        function(rule),
        operands(roles),
        since(first_opset),
        gradient(kind) {}

  /// Empty for ONNX's own.
  std::string_view domain() const { return {full_name, op == full_name ? op : op - 1}; }

  bool takes(std::string_view attribute, const Attribute& value, int64_t opset) const;

  const char* full_name;
  const char* op;
  /// Those that the rule honours, or that change no result, between blanks. After a name, "=0" is the only value that
  /// the rule takes, and "<11" or ">10" are the opsets in which it does.
  const char* attributes;
  const char* limits;  ///< For the manual.
  Function function;
  Operands operands;
  uint8_t since;  ///< The version of the domain that introduced the operator.
  Gradient gradient;
};
using RuleRows = std::span<const RuleInfo>;

struct RuleFamily {
  const char* title;
  RuleRows (*rows)();
};

std::span<const RuleFamily> rule_families();
/// Null for an operator that is unknown, or left out of this build.
const RuleInfo* find_rule(std::string_view domain, std::string_view op);

}  // namespace regio
