// The elementwise functions and the reductions that the primitives apply.
#pragma once

#include <cstdint>

namespace regio {

enum class Op : uint8_t {
  // One operand. Cast converts to the output's type; every other result has the type of its operands.
  Cast,
  Neg,
  Abs,
  Sign,
  Floor,
  Ceil,
  Round,  ///< Halves go to the even neighbour.
  Sqrt,
  Exp,
  Expm1,
  Log,
  Log1p,
  Sin,
  Cos,
  Tan,
  Asin,
  Acos,
  Atan,
  Sinh,
  Cosh,
  Tanh,
  Asinh,
  Acosh,
  Atanh,
  Erf,
  Sigmoid,
  Relu,
  Gelu,       ///< x times the normal distribution function of x.
  GeluSlope,  ///< The derivative of Gelu.
  Swish,      ///< x times its sigmoid.
  SwishSlope,
  HardSwish,  ///< x times x / 6 + 1 / 2, the latter clamped to [0, 1].
  HardSwishSlope,
  Not,  ///< Logical on bool, bitwise on integers; so are And, Or and Xor.
  // Two operands.
  Add,
  Sub,
  Mul,
  Div,  ///< Integers truncate.
  Rem,  ///< Has the dividend's sign, as C's fmod.
  Pow,
  Max,  ///< NaN wins here, and in Min.
  Min,
  And,
  Or,
  Xor,
  ShiftLeft,
  ShiftRight,
  Equal,  ///< The comparisons give bool.
  Less,
  LessEqual,
  // Three operands.
  Select,      ///< (condition, a, b); the condition is bool.
  Clamp,       ///< (x, low, high); high wins when low exceeds it.
  KeepIfLess,  ///< (x, a, b): x where a < b, else 0.
};
constexpr int kOpCount = static_cast<int>(Op::KeepIfLess) + 1;

constexpr int arity(Op op) { return op < Op::Add ? 1 : op < Op::Select ? 2 : 3; }
constexpr bool is_comparison(Op op) { return op >= Op::Equal && op <= Op::LessEqual; }
const char* name_of(Op op);

/// How a reduction, or a region of a raster, joins a new element to what is there. A reduction never assigns.
enum class Combine : uint8_t { Assign, Sum, Product, Max, Min };
const char* name_of(Combine combine);

}  // namespace regio
