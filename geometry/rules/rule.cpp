#include "geometry/rules/rule.hpp"

#include <algorithm>

#include "core/text.hpp"

namespace regio {

Rule::Rule(Builder& builder, RunContext& context, const Node& node, int64_t opset, Slots inputs, Inliner inliner)
    : builder_(builder),
      context_(context),
      node_(node),
      opset_(opset),
      inputs_(std::move(inputs)),
      inliner_(std::move(inliner)) {}

std::string Rule::input_label(size_t number) const { return text("input {} (\"{}\")", number, node_.inputs[number]); }

const Slot& Rule::slot(size_t number) const {
  if (!has_input(number)) fail("input {} is required, but missing", number);
  return inputs_[number];
}

Value Rule::input(size_t number) const {
  const Value value = slot(number).value;
  if (!value) fail("{} must be a tensor, but is a sequence", input_label(number));
  return value;
}

Value Rule::input(size_t number, int64_t least_rank, int64_t most_rank) const {
  const Value value = input(number);
  if (value.rank() >= least_rank && value.rank() <= most_rank) return value;
  const std::string ranks = least_rank == most_rank ? ""
                            : most_rank == kAnyRank ? " or more"
                                                    : text(" to {}", most_rank);
  fail("{} must have rank {}{}, but has shape {}", input_label(number), least_rank, ranks, to_string(value.shape()));
}

Value Rule::float_input(size_t number, int64_t least_rank, int64_t most_rank) const {
  const Value value = input(number, least_rank, most_rank);
  if (!is_float(value.dtype())) fail("{} must hold floats, but is {}", input_label(number), to_string(value.dtype()));
  return value;
}

Value Rule::integer_input(size_t number, int64_t least_rank, int64_t most_rank) const {
  const Value value = input(number, least_rank, most_rank);
  if (is_float(value.dtype()) || value.dtype() == DType::Bool) {
    fail("{} must hold integers, but is {}", input_label(number), to_string(stated_type(number)));
  }
  return value;
}

Value Rule::shaped_input(size_t number, const Shape& shape) const {
  const Value value = input(number);
  if (value.shape() != shape) {
    fail("{} must have shape {}, but has {}", input_label(number), to_string(shape), to_string(value.shape()));
  }
  return value;
}

Value Rule::scalar_input(size_t number) const {
  const Value value = input(number);
  if (value.size() != 1) fail("{} must be one number, but has shape {}", input_label(number), to_string(value.shape()));
  return value.rank() == 0 ? value : reshape(value, {});
}

Values Rule::inputs() const {
  Values values{input(0)};
  for (size_t number = 1; number < inputs_.size(); ++number) values.push_back(input(number));
  return values;
}

DType Rule::stated_type(size_t number) const { return slot(number).stated_type.value_or(input(number).dtype()); }

Integers Rule::integers(size_t number) const {
  return builder_.evaluate(integer_input(number, 0, 1)).to_vector<int64_t>();
}

int64_t Rule::integer(size_t number) const {
  integer_input(number);
  return builder_.evaluate(scalar_input(number)).to_vector<int64_t>()[0];
}

std::vector<double> Rule::numbers(size_t number) const { return builder_.evaluate(input(number)).to_vector<double>(); }

double Rule::number(size_t number) const { return builder_.evaluate(scalar_input(number)).to_vector<double>()[0]; }

std::optional<Integers> Rule::integers(size_t number, std::string_view attribute) const {
  if (has_input(number)) return integers(number);
  if (has_attr(attribute)) return ints_attr(attribute);
  return std::nullopt;
}

template <class T>
const T& Rule::attribute(std::string_view name, const char* kind) const {
  const auto found = node_.attributes.find(name);
  if (found == node_.attributes.end()) fail("attribute {} is required, but missing", name);
  if (const auto* unsupported = std::get_if<UnsupportedAttribute>(&found->second)) {
    fail(ErrorKind::Unsupported, "attribute {} is not supported: {}", name, unsupported->what);
  }
  const T* value = std::get_if<T>(&found->second);
  if (value == nullptr) fail("attribute {} must be {}", name, kind);
  return *value;
}

int64_t Rule::int_attr(std::string_view name, std::optional<int64_t> fallback) const {
  return fallback && !has_attr(name) ? *fallback : attribute<int64_t>(name, "an integer");
}

double Rule::float_attr(std::string_view name, std::optional<double> fallback) const {
  return fallback && !has_attr(name) ? *fallback : attribute<float>(name, "a float");
}

Integers Rule::ints_attr(std::string_view name) const { return attribute<Integers>(name, "a list of integers"); }

Integers Rule::ints_attr(std::string_view name, const Integers& fallback) const {
  return has_attr(name) ? ints_attr(name) : fallback;
}

std::vector<double> Rule::floats_attr(std::string_view name) const {
  if (!has_attr(name)) return {};
  const auto& floats = attribute<std::vector<float>>(name, "a list of floats");
  return {floats.begin(), floats.end()};
}

std::vector<std::string> Rule::strings_attr(std::string_view name) const {
  if (!has_attr(name)) return {};
  return attribute<std::vector<std::string>>(name, "a list of strings");
}

const std::string& Rule::string_attr(std::string_view name) const { return attribute<std::string>(name, "a string"); }

std::string_view Rule::choice_attr(std::string_view name, std::initializer_list<std::string_view> choices) const {
  if (!has_attr(name)) return *choices.begin();
  const std::string& given = string_attr(name);
  std::string list;
  for (const std::string_view choice : choices) {
    if (choice == given) return choice;
    list += text("{}{}", list.empty() ? "" : ", ", choice);
  }
  fail("{} = \"{}\" is none of {}", name, given, list);
}

DType Rule::type_attr(std::string_view name, std::optional<DType> fallback) const {
  if (fallback && int_attr(name, 0) == 0) return *fallback;
  const int64_t code = int_attr(name);
  constexpr int64_t kString = 8;
  const bool held = code >= 1 && code <= static_cast<int64_t>(DType::UInt64) && code != kString;
  if (!held && code != static_cast<int64_t>(DType::BFloat16)) {
    fail(ErrorKind::Unsupported,
         "{} = {} names an element type that is not supported (strings, complex numbers, 8-bit floats and types of "
         "under 8 bits are not)",
         name, code);
  }
  return static_cast<DType>(code);
}

const Tensor& Rule::tensor_attr(std::string_view name) const { return attribute<Tensor>(name, "a tensor"); }

const Graph& Rule::graph_attr(std::string_view name) const {
  return *attribute<std::shared_ptr<const Graph>>(name, "a graph");
}

}  // namespace regio
