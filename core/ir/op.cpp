#include "core/ir/op.hpp"

#include <iterator>

namespace regio {

const char* name_of(Op op) {
  static constexpr const char* kNames[] = {"cast",        "neg",         "abs",
                                           "sign",        "floor",       "ceil",
                                           "round",       "sqrt",        "exp",
                                           "expm1",       "log",         "log1p",
                                           "sin",         "cos",         "tan",
                                           "asin",        "acos",        "atan",
                                           "sinh",        "cosh",        "tanh",
                                           "asinh",       "acosh",       "atanh",
                                           "erf",         "sigmoid",     "relu",
                                           "gelu",        "gelu_slope",  "swish",
                                           "swish_slope", "hard_swish",  "hard_swish_slope",
                                           "not",         "add",         "sub",
                                           "mul",         "div",         "rem",
                                           "pow",         "max",         "min",
                                           "and",         "or",          "xor",
                                           "shift_left",  "shift_right", "equal",
                                           "less",        "less_equal",  "select",
                                           "clamp",       "keep_if_less"};
  static_assert(std::size(kNames) == kOpCount);
  return kNames[static_cast<int>(op)];
}

const char* name_of(Combine combine) {
  static constexpr const char* kNames[] = {"assign", "sum", "product", "max", "min"};
  return kNames[static_cast<int>(combine)];
}

}  // namespace regio
