#pragma once

#include <variant>

#include "core/text.hpp"

namespace regio {

/// False for a kind of command or step that nothing in a reduced build makes. The code for it is then left out.
template <class Kind>
constexpr bool kBuildsKind = true;

template <class... Cases>
struct Overloads : Cases... {
  using Cases::operator()...;
};

/// Calls the case that takes what `variant` holds. A kind without a case does not compile, so use this wherever a new
/// kind of command or step would need thought, and write no case that takes `auto`.
template <class Variant, class... Cases>
decltype(auto) match(Variant& variant, const Cases&... cases) {
  const Overloads<Cases...> overloads{cases...};
  return std::visit(
      [&]<class Kind>(Kind& held) -> decltype(auto) {
        if constexpr (!kBuildsKind<std::remove_const_t<Kind>>)
          fail(ErrorKind::Internal, "internal error: a kind that is not built");
        return overloads(held);
      },
      variant);
}

}  // namespace regio
