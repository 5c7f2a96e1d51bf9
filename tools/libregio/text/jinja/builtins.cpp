#include "tools/libregio/text/jinja/builtins.hpp"

#include <algorithm>
#include <ctime>
#include <map>

#include "tools/libregio/text/jinja/strings.hpp"

namespace regio::language::jinja {
namespace {

/// The arguments in the order of the parameters. One that was left out is undefined.
struct Operands {
  List values;
  Allowance& allowance;

  const Value& operator[](size_t place) const { return values[place]; }
  bool has(size_t place) const { return values[place].is_defined() && !values[place].scalar<None>(); }
  const std::string& bytes(size_t place) const { return values[place].text().bytes(); }
  int64_t integer_or(size_t place, int64_t otherwise) const { return has(place) ? values[place].integer() : otherwise; }
  /// The items of the first operand, paid for.
  List items() const {
    List all = values[0].items();
    allowance.spend(std::ssize(all));
    return all;
  }
};
using In = const Operands&;

/// Operands this small cannot overflow.
int64_t small(const Value& value) {
  constexpr int64_t kBound = int64_t{1} << 31;
  if (value.integer() <= -kBound || value.integer() >= kBound) fail(ErrorKind::Limit, "a number is too large");
  return value.integer();
}

Value plus(In in) {
  if (in[0].as<MarkedText>()) return MarkedText(in[0].text()).append(in[1].text());
  if (!in[0].as<List>() || !in[1].as<List>()) return small(in[0]) + small(in[1]);
  List both = in.items();
  both.insert(both.end(), in[1].as<List>()->begin(), in[1].as<List>()->end());
  in.allowance.spend(std::ssize(both));
  return both;
}

int64_t floor_quotient(In in) {
  const int64_t dividend = small(in[0]);
  const int64_t divisor = small(in[1]);
  if (divisor == 0) fail("division by zero");
  const bool rounded_up = dividend % divisor != 0 && (dividend < 0) != (divisor < 0);
  return dividend / divisor - (rounded_up ? 1 : 0);
}

bool is_less(const Value& a, const Value& b) {
  return a.as<MarkedText>() ? a.text().bytes() < b.text().bytes() : a.integer() < b.integer();
}

Value is_within(In in) {
  if (in[1].as<MarkedText>()) return in.bytes(1).find(in.bytes(0)) != std::string::npos;
  const List all = in[1].items();
  in.allowance.spend(std::ssize(all));
  return std::find(all.begin(), all.end(), in[0]) != all.end();
}

List counted(int64_t start, int64_t stop, int64_t step, Allowance& allowance) {
  if (step == 0) fail("a step cannot be zero");
  List numbers;
  for (int64_t number = start; step > 0 ? number < stop : number > stop; number += step) {
    allowance.spend(1);
    numbers.emplace_back(number);
  }
  return numbers;
}

Value range_of(In in) {
  constexpr size_t kLongestRange = 100'000;  // as in Jinja's sandbox
  const int64_t start = in.has(1) ? small(in[0]) : 0;
  const int64_t stop = small(in[in.has(1) ? 1 : 0]);
  const int64_t step = in.has(2) ? small(in[2]) : 1;
  if (step != 0 && (stop - start) / step > int64_t{kLongestRange}) {
    fail(ErrorKind::Limit, "a range is longer than {}", kLongestRange);
  }
  return counted(start, stop, step, in.allowance);
}

MarkedText joined(const List& parts, const MarkedText& separator, Allowance& allowance) {
  MarkedText text;
  for (const Value& part : parts) {
    if (&part != parts.data()) text.append(separator);
    allowance.require_room(std::ssize(text.append(part.printed()).bytes()));
  }
  return text;
}

Value slice_of(In in) {
  if (!in[0].as<List>() && !in[0].as<MarkedText>()) in[0].refuse("slice");
  const List all = in.items();
  const int64_t size = std::ssize(all);
  const int64_t step = in.has(3) ? small(in[3]) : 1;
  const int64_t low = step > 0 ? 0 : -1;
  const int64_t high = low + size;
  const auto bound = [&](size_t place, int64_t otherwise) {
    if (!in.has(place)) return otherwise;
    return std::clamp(small(in[place]) + (small(in[place]) < 0 ? size : 0), low, high);
  };
  List part;
  for (const Value& at :
       counted(bound(1, step > 0 ? low : high), bound(2, step > 0 ? high : low), step, in.allowance)) {
    part.push_back(all[at.integer()]);
  }
  return in[0].as<List>() ? Value(part) : Value(joined(part, {}, in.allowance));
}

Value length_of(In in) { return std::ssize(in[0].as<List>() ? *in[0].as<List>() : in.items()); }

Value pairs_of(In in) {
  if (in[0].is_defined() && !in[0].as<Dict>()) in[0].refuse("list the pairs of");
  List pairs;
  for (const Value& key : in.items()) pairs.emplace_back(List{key, in[0].as<Dict>()->values[pairs.size()]});
  return pairs;
}

/// The items that pass a test, or those that fail it.
Value sifted(In in, bool passing) {
  const std::string test = in.has(1) ? "is " + in.bytes(1) : "";
  List kept;
  for (const Value& item : in.items()) {
    const List arguments = in[2].is_defined() ? List{item, in[2]} : List{item};
    if ((test.empty() ? item : apply({test, arguments, {}, in.allowance})).is_true() == passing) kept.push_back(item);
  }
  return kept;
}

Value stripped_of(In in, const MarkedText& text, Ends ends) {
  return stripped(text, ends, in.has(1) ? &in.bytes(1) : nullptr);
}

List parts_between(In in, const MarkedText& text, int64_t most_cuts) {
  if (!in.has(1)) fail(ErrorKind::Unsupported, "splitting without a separator is not supported");
  const std::string& separator = in.bytes(1);
  if (separator.empty()) fail("a separator cannot be empty");
  List parts;
  size_t start = 0;
  for (size_t at = 0;
       std::ssize(parts) != most_cuts && (at = text.bytes().find(separator, start)) != std::string::npos;) {
    in.allowance.spend(1);
    parts.emplace_back(text.part(start, at));
    start = at + separator.size();
  }
  parts.emplace_back(text.part(start, text.size()));
  return parts;
}

Value with_replacement(In in) {
  return joined(parts_between(in, in[0].printed(), in.integer_or(3, -1)), in[2].text(), in.allowance);
}

Value as_json(In in) {
  if (in[2].is_true()) fail(ErrorKind::Unsupported, "tojson with ensure_ascii is not supported");
  return to_json(in[0], in.has(1) ? std::clamp<int64_t>(in[1].integer(), 0, 64) : -1, in.allowance);
}

Value value_or_default(In in) {
  const bool absent = !in[0].is_defined() || (in[2].is_true() && !in[0].is_true());
  return !absent ? in[0] : in[1].is_defined() ? in[1] : Value("");
}

Value field_or_default(In in) {
  if (!in[0].as<Dict>()) in[0].refuse("get a field of");
  const Value* found = find_in(*in[0].as<Dict>(), in[1]);
  return found != nullptr ? *found : in[2].is_defined() ? in[2] : Value(None{});
}

Value local_time_as(In in) {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_r(&now, &local);
  char text[256];
  return std::string(text, std::strftime(text, sizeof text, in.bytes(0).c_str(), &local));
}

Value is_sequence(In in) {
  return in[0].as<List>() || in[0].as<Dict>() || in[0].as<MarkedText>() || !in[0].is_defined();
}

struct Builtin {
  std::vector<std::string> parameters;
  Value (*function)(In);
  bool reads_contents = true;
};

const std::map<std::string, Builtin>& builtins() {
  const auto glance = [](Value (*function)(In)) { return Builtin{{"value"}, function, false}; };
  const auto unary = [](Value (*function)(In)) { return Builtin{{"value"}, function}; };
  const auto binary = [](Value (*function)(In)) { return Builtin{{"value", "other"}, function}; };
  static const std::map<std::string, Builtin> table{
      {"not", glance([](In in) -> Value { return !in[0].is_true(); })},
      {"+", binary(plus)},
      {"-", binary([](In in) -> Value { return small(in[0]) - small(in[1]); })},
      {"*", binary([](In in) -> Value { return small(in[0]) * small(in[1]); })},
      {"//", binary([](In in) -> Value { return floor_quotient(in); })},
      {"%", binary([](In in) -> Value { return small(in[0]) - floor_quotient(in) * small(in[1]); })},
      {"~", binary([](In in) -> Value { return in[0].printed().append(in[1].printed()); })},
      {"==", binary([](In in) -> Value { return in[0] == in[1]; })},
      {"!=", binary([](In in) -> Value { return in[0] != in[1]; })},
      {"<", binary([](In in) -> Value { return is_less(in[0], in[1]); })},
      {">", binary([](In in) -> Value { return is_less(in[1], in[0]); })},
      {"<=", binary([](In in) -> Value { return !is_less(in[1], in[0]); })},
      {">=", binary([](In in) -> Value { return !is_less(in[0], in[1]); })},
      {"in", binary(is_within)},
      {"[:]", {{"value", "start", "stop", "step"}, slice_of}},

      {"is defined", glance([](In in) -> Value { return in[0].is_defined(); })},
      {"is undefined", glance([](In in) -> Value { return !in[0].is_defined(); })},
      {"is none", glance([](In in) -> Value { return in[0].scalar<None>() != nullptr; })},
      {"is boolean", glance([](In in) -> Value { return in[0].scalar<bool>() != nullptr; })},
      {"is true", glance([](In in) -> Value { return in[0].scalar<bool>() && in[0].is_true(); })},
      {"is false", glance([](In in) -> Value { return in[0].scalar<bool>() && !in[0].is_true(); })},
      {"is string", glance([](In in) -> Value { return in[0].as<MarkedText>() != nullptr; })},
      {"is mapping", glance([](In in) -> Value { return in[0].as<Dict>() != nullptr; })},
      {"is iterable", glance(is_sequence)},
      {"is sequence", glance(is_sequence)},
      {"is equalto", binary([](In in) -> Value { return in[0] == in[1]; })},

      {"| length", glance(length_of)},
      {"| list", unary([](In in) -> Value { return in.items(); })},
      {"| items", unary(pairs_of)},
      {"| first", glance([](In in) { return Value(in.items()).at(int64_t{0}); })},
      {"| last", glance([](In in) { return Value(in.items()).at(int64_t{-1}); })},
      {"| string", unary([](In in) -> Value { return in[0].printed(); })},
      {"| trim", binary([](In in) { return stripped_of(in, in[0].printed(), Ends::Both); })},
      {"| join", binary([](In in) -> Value { return joined(in.items(), in[1].printed(), in.allowance); })},
      {"| select", {{"value", "test", "other"}, [](In in) { return sifted(in, true); }}},
      {"| reject", {{"value", "test", "other"}, [](In in) { return sifted(in, false); }}},
      {"| replace", {{"value", "old", "new", "count"}, with_replacement}},
      {"| default", {{"value", "default_value", "boolean"}, value_or_default}},
      {"| tojson", {{"value", "indent", "ensure_ascii"}, as_json}},

      {".items()", unary(pairs_of)},
      {".get()", {{"value", "key", "default"}, field_or_default, false}},
      {".strip()", binary([](In in) { return stripped_of(in, in[0].text(), Ends::Both); })},
      {".lstrip()", binary([](In in) { return stripped_of(in, in[0].text(), Ends::Start); })},
      {".rstrip()", binary([](In in) { return stripped_of(in, in[0].text(), Ends::End); })},
      {".startswith()", binary([](In in) -> Value { return in.bytes(0).starts_with(in.bytes(1)); })},
      {".endswith()", binary([](In in) -> Value { return in.bytes(0).ends_with(in.bytes(1)); })},
      {".replace()", {{"value", "old", "new", "count"}, with_replacement}},
      {".split()",
       {{"value", "sep", "maxsplit"},
        [](In in) -> Value { return parts_between(in, in[0].text(), in.integer_or(2, -1)); }}},

      {"range()", {{"start", "stop", "step"}, range_of}},
      {"strftime_now()", {{"format"}, local_time_as}},
      {"raise_exception()", {{"message"}, [](In in) -> Value { fail("{}", in[0].printed().bytes()); }}},
  };
  return table;
}

Value new_namespace(const Call& call) {
  Dict fields;
  for (size_t k = 0; k < call.arguments.size(); ++k) {
    if (call.labels[k].empty()) fail(ErrorKind::Unsupported, "namespace() is supported only with named fields");
    fields.keys.emplace_back(call.labels[k]);
    fields.values.push_back(call.arguments[k]);
  }
  return Namespace{std::make_shared<Dict>(*Value(std::move(fields)).as<Dict>())};
}

}  // namespace

Allowance::Allowance(int64_t given_weight)
    : steps_left_(2'000'000 + 64 * given_weight), most_weight_((int64_t{1} << 20) + 16 * given_weight) {}

void Allowance::spend(int64_t steps) {
  if ((steps_left_ -= steps) < 0) fail(ErrorKind::Limit, "the template takes too many steps");
}

void Allowance::spend_on(const Value& value) {
  constexpr int64_t kWeightOfAStep = 16;
  require_room(value.weight());
  spend(value.weight() / kWeightOfAStep);
}

void Allowance::require_room(int64_t weight) const {
  if (weight > most_weight_) fail(ErrorKind::Limit, "the template makes more than {} bytes of text", most_weight_);
}

bool is_builtin(const std::string& name) { return builtins().contains(name); }

Value apply(const Call& call) {
  if (call.name == "namespace()") return new_namespace(call);
  if (!is_builtin(call.name)) fail(ErrorKind::Unsupported, "\"{}\" is not supported", call.name);
  const Builtin& builtin = builtins().at(call.name);
  const std::vector<std::string>& parameters = builtin.parameters;
  Operands operands{List(parameters.size(), Undefined{"an argument of " + call.name}), call.allowance};
  for (size_t k = 0; k < call.arguments.size(); ++k) {
    const std::string label = k < call.labels.size() ? call.labels[k] : "";
    const size_t place =
        label.empty() ? k : std::find(parameters.begin(), parameters.end(), label) - parameters.begin();
    if (place >= parameters.size()) {
      fail(ErrorKind::Unsupported, "\"{}\" with the argument {} is not supported", call.name,
           label.empty() ? std::to_string(k) : label);
    }
    operands.values[place] = call.arguments[k];
    if (builtin.reads_contents) call.allowance.spend_on(call.arguments[k]);
  }
  Value result = builtin.function(operands);
  call.allowance.spend_on(result);
  return result;
}

}  // namespace regio::language::jinja
