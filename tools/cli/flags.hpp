// The kinds of flag that commands take, over CLI11.
#pragma once

#include <CLI/CLI.hpp>

#include "arguments.hpp"

namespace regio::cli {

/// A number in [least, below). Unlike CLI::Range it refuses NaN, and its message is readable.
inline CLI::Validator bounded(double least, double below, const std::string& wanted) {
  return {[=](const std::string& word) {
            char* end = nullptr;
            const double value = std::strtod(word.c_str(), &end);
            return !word.empty() && *end == 0 && value >= least && value < below ? ""
                                                                                 : "needs " + wanted + ", not " + word;
          },
          ""};
}
inline CLI::Validator positive() { return bounded(1e-300, 1e18, "a number above 0"); }
inline CLI::Validator not_negative() { return bounded(0, 1e18, "a number of 0 or more"); }
inline CLI::Validator fraction() { return bounded(0, 1, "a fraction from 0 to below 1"); }

/// Adds flags to one command, under the heading that was set last.
class Flags {
 public:
  Flags(CLI::App& app, Arguments& arguments, const char* name, const char* purpose, void (*command)(const Arguments&))
      : command_(app.add_subcommand(name, purpose)) {
    command_->callback([&arguments, command] { arguments.command = command; });
  }

  void heading(const char* title) { heading_ = title; }
  CLI::Option* find(const char* name) { return command_->get_option(name); }

  template <class Value>
  CLI::Option* value(const char* name, const char* placeholder, Value& target, const char* help) {
    return command_->add_option(name, target, help)->type_name(placeholder)->group(heading_);
  }

  template <class Number>
  CLI::Option* value(const char* name, const char* placeholder, std::optional<Number>& target, const char* help) {
    const auto set = [&target](const Number& number) { target = number; };
    return command_->add_option_function<Number>(name, set, help)->type_name(placeholder)->group(heading_);
  }

  /// A flag whose words `take` interprets. It returns false for one that it cannot.
  CLI::Option* custom(const char* name, const std::string& placeholder, const char* help,
                      const std::function<bool(const std::string&)>& take) {
    const auto take_all = [=](const CLI::results_t& words) {
      for (const std::string& word : words) {
        if (!take(word)) throw UsageError((std::string(name) + " needs " + placeholder + ", not ").append(word));
      }
      return true;
    };
    return command_->add_option(name, take_all, help)->type_name(placeholder)->group(heading_);
  }

  CLI::Option* toggle(const char* name, const char* help, const std::function<void()>& set) {
    return command_->add_flag_callback(name, set, help)->group(heading_);
  }
  CLI::Option* toggle(const char* name, bool& target, const char* help, bool setting = true) {
    return toggle(name, help, [&target, setting] { target = setting; });
  }

 private:
  CLI::App* command_;
  std::string heading_ = "Options";
};

}  // namespace regio::cli
