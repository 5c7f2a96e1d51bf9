// Operators, filters, tests, methods and functions.
#pragma once

#include "tools/libregio/text/jinja/value.hpp"

namespace regio::language::jinja {

/// What one rendering may spend. Both bounds grow with the size of its variables.
class Allowance {
 public:
  explicit Allowance(int64_t given_weight);

  void spend(int64_t steps);
  /// Pays for making or reading a value.
  void spend_on(const Value& value);
  /// Throws if a text or a list may not grow to this weight.
  void require_room(int64_t weight) const;

 private:
  int64_t steps_left_;
  int64_t most_weight_;
};

struct Call {
  const std::string& name;
  const List& arguments;
  const std::vector<std::string>& labels;  ///< Of the arguments; "" or missing for one that goes by its place.
  Allowance& allowance;
};

/// Refuses by name what is not in the table. Names are spelt as "+", "| trim", "is none", ".split()" and "range()".
Value apply(const Call& call);
bool is_builtin(const std::string& name);

}  // namespace regio::language::jinja
