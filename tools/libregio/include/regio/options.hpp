// The table of training options. The command line, the C API and the Python package are made from it, as a binding to
// another language can be.
#pragma once

#include <string_view>
#include <variant>

#include "regio/train_options.hpp"

namespace regio {

/// An enumeration among the options, by the number of its value. For an optional one, 0 is none and the values follow.
struct ChoiceField {
  void* address;
  int (*read)(const void* address);
  void (*write)(void* address, int number);

  int get() const { return read(address); }
  void set(int number) const { write(address, number); }
};

using OptionField =
    std::variant<bool*, int*, int64_t*, uint64_t*, double*, std::optional<int64_t>*, std::optional<double>*,
                 std::string*, std::vector<double>*, std::vector<std::string>*, ChoiceField>;

struct REGIO_API TrainOption {
  enum class Group : uint8_t { Data, Recipe, Loss, Trainables, Validation, Device, Unlisted };
  enum class Values : uint8_t {
    Any,
    NotNegative,
    Positive,
    PositiveIfSet,  ///< 0 leaves it unset.
    Fraction,
    Bytes,  ///< As PositiveIfSet.
    Path,
  };

  const char* field;                         ///< In C++, such as "Lora::rank". Messages name an option so.
  OptionField (*in)(TrainOptions& options);  ///< That field of `options`.
  const char* name;                          ///< In C and Python, such as "lora_rank".
  size_t c_offset;                           ///< In regio_train_options.
  Group group;                               ///< The command line makes the flags of `Unlisted` ones by hand.
  const char* flag;                          ///< That of a bool gives it the value that it does not have by default.
  /// What the flag takes. For a choice: its values' names in their order, between '|'.
  const char* takes;
  Values values;
  const char* help;

  std::vector<std::string> choices() const;
  /// The number of the value that `word` names: in any case, with dashes or underscores, or by an alias such as "bce".
  std::optional<int> choice_named(std::string_view word) const;
};

REGIO_API std::span<const TrainOption> train_option_table();

enum class OptionStyle : uint8_t { Flag, Name };
/// A message or note of the library, with each option in it called as the command line does, or as C and Python do.
REGIO_API std::string with_options_as(OptionStyle style, std::string_view message);

}  // namespace regio
