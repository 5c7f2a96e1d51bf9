// Options from text. The numbers are read alike in every locale.
#include "tools/libregio/recipe/example_options.hpp"

#include <algorithm>
#include <cmath>

#include "regio/examples.hpp"
#include "tools/libregio/data/csv_numbers.hpp"
#include "tools/libregio/data/words.hpp"
#include "tools/libregio/text/errors.hpp"

namespace regio {
namespace {

constexpr double kLargestNumber = 1e15;

/// Unlike a table's cell, it is no word such as "TRUE" and has no decimal comma.
std::optional<double> plain_number(std::string_view word) {
  if (word.find_first_not_of("0123456789+-.eE ") != std::string_view::npos) return std::nullopt;
  return data::parse_number(word);
}

bool is_whole(double number) { return number == std::floor(number); }

// Each of these sets a field and gives null, or else says what the value should have been.
using Wanted = const char*;

Wanted read_text(std::string_view value, std::string& field) {
  field = value;
  return nullptr;
}

Wanted read_another(std::string_view value, std::vector<std::string>& field) {
  field.emplace_back(value);
  return nullptr;
}

template <class Field>
Wanted read_switch(std::string_view value, Field& field) {
  if (value != "true" && value != "false") return "true or false";
  field = value == "true";
  return nullptr;
}

template <class Number>
Wanted read_count(std::string_view value, Number& field) {
  const double number = plain_number(value).value_or(-1);
  if (number < 0 || number > INT32_MAX || !is_whole(number)) return "a whole number of 0 or more";
  field = static_cast<Number>(number);
  return nullptr;
}

Wanted read_positive(std::string_view value, std::optional<int64_t>& field) {
  int64_t number = 0;
  if (read_count(value, number) != nullptr || number == 0) return "a whole number above 0";
  field = number;
  return nullptr;
}

Wanted read_limit(std::string_view value, int64_t& field) {
  const std::optional<int64_t> size = parse_size(value);
  field = size.value_or(field);
  return size ? nullptr : "a size, such as 4096 or 64MiB";
}

Wanted read_budget(std::string_view value, int64_t& field) {
  return value == "0" ? read_count(value, field) : read_limit(value, field);
}

Wanted read_numbers(std::string_view value, std::vector<double>& field) {
  const std::optional<std::vector<double>> numbers = parse_numbers(value, -kLargestNumber);
  field = numbers.value_or(field);
  return numbers ? nullptr : "numbers with commas between";
}

Wanted read_divisors(std::string_view value, std::vector<double>& field) {
  const std::optional<std::vector<double>> numbers = parse_numbers(value, 1 / kLargestNumber);
  field = numbers.value_or(field);
  return numbers ? nullptr : "numbers above 0, with commas between";
}

Wanted read_sides(std::string_view value, std::vector<int64_t>& field) {
  std::string list(value);
  std::ranges::replace(list, 'x', ',');
  const std::optional<std::vector<double>> sides = parse_numbers(list, 1);
  if (!sides || sides->size() > 2 || !std::ranges::all_of(*sides, is_whole)) return "one side, or height and width";
  field.clear();
  for (const double side : *sides) field.push_back(static_cast<int64_t>(side));
  return nullptr;
}

struct ExampleOption {
  const char* name;
  Wanted (*set)(ExampleOptions& options, std::string_view value);
};

// The arguments are names, which cannot have the parentheses that the linter wants.
#define REGIO_SETTER(Struct, path, member, flag, read) \
  {#member, [](ExampleOptions& o, std::string_view value) { return read(value, path.member); }},  // NOLINT
constexpr ExampleOption kExampleOptions[] = {REGIO_EXAMPLE_OPTIONS(REGIO_SETTER)};
#undef REGIO_SETTER

}  // namespace

std::optional<std::vector<double>> parse_numbers(std::string_view text, double least) {
  std::vector<double> numbers;
  for (size_t begin = 0; begin <= text.size();) {
    const size_t end = std::min(text.find(',', begin), text.size());
    const std::optional<double> number = plain_number(text.substr(begin, end - begin));
    if (!number || *number < least || *number >= kLargestNumber) return std::nullopt;
    numbers.push_back(*number);
    begin = end + 1;
  }
  return numbers;
}

std::optional<int64_t> parse_size(std::string_view text) {
  const size_t digits = text.find_last_of("0123456789.") + 1;
  double size = plain_number(text.substr(0, digits)).value_or(0);
  std::string unit = data::lower_case(text.substr(digits));
  std::erase(unit, ' ');
  if (!unit.empty() && unit != "b") {
    const size_t power = std::string_view("kmgt").find(unit[0]);
    const std::string rest = unit.substr(1);
    if (power == std::string_view::npos || (!rest.empty() && rest != "b" && rest != "i" && rest != "ib"))
      return std::nullopt;
    size *= std::pow(rest == "b" ? 1000.0 : 1024.0, static_cast<double>(power + 1));
  }
  if (!(size >= 1 && size < 0x1p62)) return std::nullopt;
  return static_cast<int64_t>(size);
}

std::vector<std::string> example_option_names() {
  std::vector<std::string> names;
  for (const ExampleOption& option : kExampleOptions) names.emplace_back(option.name);
  return names;
}

void set_option(ExampleOptions& options, std::string_view name, std::string_view value) {
  const auto* option = std::ranges::find(kExampleOptions, name, &ExampleOption::name);
  if (option == std::end(kExampleOptions))
    data::fail("data has no option \"{}\", only {}", name, data::quoted_list(example_option_names(), SIZE_MAX));
  if (const Wanted wanted = option->set(options, value)) data::fail("{} needs {}, not \"{}\"", name, wanted, value);
}

void suit_training(ExampleOptions& options, const TrainOptions& training) {
  const LossOptions& loss = training.loss;
  options.labels_optional |=
      !loss.terms.empty() || !loss.file.empty() || !loss.minimize.empty() || loss.rule != nullptr;
  if (options.threads == 0) options.threads = training.threads;
  if (options.memory_budget_bytes == 0) options.memory_budget_bytes = training.memory_budget_bytes;
  if (options.scratch_directory.empty()) options.scratch_directory = training.scratch_directory;
}

}  // namespace regio
