// The flags that follow from the table of training options.
#pragma once

#include <algorithm>

#include "flags.hpp"
#include "regio/options.hpp"

namespace regio::cli {

/// Adds the flag of one option, by the type of its field.
struct OptionFlag {
  Flags& flags;
  const TrainOption& option;

  void operator()(bool* value) const { flags.toggle(option.flag, *value, option.help, !*value); }

  /// A list has a syntax of its own.
  void operator()(std::vector<double>* /*list*/) const {}

  void operator()(std::vector<std::string>* texts) const {
    flags.value(option.flag, option.takes, *texts, option.help)->allow_extra_args(false)->take_all();
  }

  template <class Value>
  void operator()(Value* value) const {
    using Values = TrainOption::Values;
    CLI::Option* added = flags.value(option.flag, option.takes, *value, option.help);
    if (option.values == Values::NotNegative) added->check(not_negative());
    if (option.values == Values::Positive || option.values == Values::PositiveIfSet) added->check(positive());
    if (option.values == Values::Fraction) added->check(fraction());
  }

  void operator()(ChoiceField choice) const {
    using CLI::detail::find_and_replace;
    const std::string listed = find_and_replace(find_and_replace(option.takes, "_", "-"), "auto|", "");
    flags.custom(option.flag, listed, option.help, [choice, &row = option](const std::string& word) {
      const std::optional<int> number = row.choice_named(word);
      if (number) choice.set(*number);
      return number.has_value();
    });
  }
};

inline void add_option(Flags& flags, std::string_view name, TrainOptions& options) {
  const TrainOption& option = *std::ranges::find(train_option_table(), name, &TrainOption::name);
  std::visit(OptionFlag{flags, option}, option.in(options));
}

inline void add_options(Flags& flags, TrainOption::Group group, TrainOptions& options) {
  for (const TrainOption& option : train_option_table()) {
    if (option.group == group) std::visit(OptionFlag{flags, option}, option.in(options));
  }
}

}  // namespace regio::cli
