// What each operand is to its operator. Fine-tuning reads this to find weights, layers and heads.
#pragma once

#include <cstdint>
#include <string_view>

namespace regio {

/// A role is written as its letter, so that "xwb" describes the three operands of Conv.
enum class OperandRole : char {
  Data = '.',       ///< Nothing is known of it. A stored tensor here does not train by default.
  Setting = '!',    ///< A stored tensor here never trains by default, whoever else reads it.
  Statistic = 'm',  ///< A setting that train mode updates.
  Extents = '#',    ///< The shape of the result.
  Form = '?',       ///< Only its shape or its type is read.

  Input = 'x',   ///< What a layer multiplies by its weight.
  Weight = 'w',  ///< Of a product, a convolution or a recurrent layer.
  Bias = 'b',
  Gain = 'g',   ///< Scales each channel.
  Table = 't',  ///< Its rows are picked by other operands.

  // What the result is of this operand.
  Same = 'i',  ///< At most in another type.
  Reshaped = 'v',
  Transposed = 'T',
  Rounded = 'r',   ///< Quantised or dequantised.
  Squashed = 'a',  ///< A softmax, its logarithm, or a sigmoid.
  Angle = 'A',
  Passed = 'p',  ///< What is made of a parameter here, and of nothing that varies, is still a parameter.

  // What it does to the other operands.
  Added = '+',
  Subtracted = '-',
  Factor = '*',
  Joined = 'j',

  // Settings that decode the integers of the input (or a rounded operand), of the weight and of the result.
  InputScale = 's',
  InputZero = 'z',
  WeightScale = 'S',
  WeightZero = 'Z',
  ResultScale = 'y',
  ResultZero = 'o',
};

/// The roles of an operator's operands, and so how many it takes.
class Operands {
 public:
  static constexpr uint8_t kVariadic = 255;

  /// So many operands of no particular role.
  constexpr Operands(int count) : letters_(""), most_(static_cast<uint8_t>(count)) {}
  /// One letter for each. A last "~" repeats the letter before it without end. After a blank may stand the plain
  /// operator that this one is once its integers are decoded, with nothing after it but a bias and rounding.
  constexpr Operands(const char* letters)
      : letters_(letters), most_(roles().ends_with('~') ? kVariadic : static_cast<uint8_t>(roles().size())) {}

  constexpr uint8_t most() const { return most_; }
  constexpr OperandRole operator[](size_t slot) const {
    if (roles().ends_with('~') && slot + 1 >= roles().size()) slot = roles().size() - 2;
    return slot < roles().size() ? static_cast<OperandRole>(roles()[slot]) : OperandRole::Data;
  }
  /// The first slot with this role, or `npos`.
  constexpr size_t slot_of(OperandRole role) const { return roles().find(static_cast<char>(role)); }
  /// Empty where there is none.
  constexpr std::string_view plain_operator() const {
    const std::string_view all = letters_;
    return all.substr(roles().size() + (roles().size() < all.size() ? 1 : 0));
  }

 private:
  constexpr std::string_view roles() const {
    const std::string_view all = letters_;
    return all.substr(0, all.find(' '));
  }

  const char* letters_;
  uint8_t most_;
};

}  // namespace regio
