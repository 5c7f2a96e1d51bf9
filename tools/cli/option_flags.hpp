// The flags that follow from the table of training options.
#pragma once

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
    const auto dashed = [](const std::string& word) {
      return CLI::detail::find_and_replace(CLI::detail::to_lower(word), "_", "-");
    };
    const std::string listed = CLI::detail::find_and_replace(dashed(option.takes), "auto|", "");
    flags.custom(option.flag, listed, option.help, [=, names = option.choices()](const std::string& word) {
      for (int number = 0; number < std::ssize(names); ++number) {
        if (dashed(names[number]) != dashed(word)) continue;
        choice.set(number);
        return true;
      }
      return false;
    });
  }
};

inline void add_options(Flags& flags, TrainOption::Group group, TrainOptions& options) {
  for (const TrainOption& option : train_option_table()) {
    if (option.group == group) std::visit(OptionFlag{flags, option}, option.in(options));
  }
}

}  // namespace regio::cli
