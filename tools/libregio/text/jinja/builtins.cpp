#include "tools/libregio/text/jinja/builtins.hpp"

#include <algorithm>
#include <cmath>
#include <ctime>
#include <map>

#include "tools/libregio/data/csv_numbers.hpp"
#include "tools/libregio/data/words.hpp"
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

template <class Operator>
Value computed(In in, const Operator& compute) {
  if (in[0].scalar<double>() || in[1].scalar<double>()) return compute(in[0].number(), in[1].number());
  return compute(small(in[0]), small(in[1]));
}

Value times(In in) {
  if (!in[0].as<MarkedText>()) return computed(in, std::multiplies());
  in.allowance.require_room(in[0].weight() * small(in[1]));
  MarkedText text;
  for (int64_t k = 0; k < in[1].integer(); ++k) text.append(in[0].text());
  return text;
}

Value quotient(In in) {
  if (in[1].number() == 0) fail("division by zero");
  return in[0].number() / in[1].number();
}

std::optional<double> number_in(const Value& value) {
  if (value.as<MarkedText>()) return data::parse_number(stripped(value.text(), Ends::Both, nullptr).bytes());
  if (value.scalar<int64_t>() || value.scalar<double>() || value.scalar<bool>()) return value.number();
  return std::nullopt;
}

Value as_integer(In in) {
  if (in[0].scalar<int64_t>()) return in[0];
  const std::optional<double> number = number_in(in[0]);
  if (number && !(std::abs(*number) < 0x1p53)) fail(ErrorKind::Limit, "a number is too large");
  return number ? static_cast<int64_t>(*number) : in.integer_or(1, 0);
}

Value plus(In in) {
  if (in[0].as<MarkedText>()) return MarkedText(in[0].text()).append(in[1].text());
  if (!in[0].as<List>() || !in[1].as<List>()) return computed(in, std::plus());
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

Value as_place(const std::string& key) {
  const bool is_number = !key.empty() && key.size() < 10 && key.find_first_not_of("0123456789") == std::string::npos;
  return is_number ? Value(int64_t{std::stoi(key)}) : Value(key);
}

/// `path` is a key, or several with dots between them. Without one, it is the item itself.
Value attribute_of(Value item, const Value& path) {
  if (!path.as<MarkedText>()) return path.scalar<int64_t>() ? item.at(path) : item;
  for (const std::string& key : data::split(path.text().bytes(), '.')) {
    item = item.as<List>() ? item.at(as_place(key)) : item.at(key);
  }
  return item;
}

/// Applies the test or filter that operand `place` names to `item` and the operands after it.
Value applied(const char* kind, In in, size_t place, const Value& item) {
  List arguments{item};
  for (size_t k = place + 1; k < in.values.size() && in[k].is_defined(); ++k) arguments.push_back(in[k]);
  return apply({kind + in.bytes(place), arguments, {}, in.allowance});
}

/// The items that pass a test, or those that fail it.
template <bool kPassing, bool kByAttribute>
Value sifted(In in) {
  const size_t test = kByAttribute ? 2 : 1;
  List kept;
  for (const Value& item : in[0].is_true() ? in.items() : List()) {
    const Value tested = kByAttribute ? attribute_of(item, in[1]) : item;
    if ((in.has(test) ? applied("is ", in, test, tested) : tested).is_true() == kPassing) kept.push_back(item);
  }
  return kept;
}

Value mapped(In in) {
  constexpr size_t kAttribute = 4;
  constexpr size_t kDefault = 5;
  List results;
  for (const Value& item : in[0].is_true() ? in.items() : List()) {
    const Value result = in.has(kAttribute) ? attribute_of(item, in[kAttribute]) : applied("| ", in, 1, item);
    results.push_back(!result.is_defined() && in.has(kDefault) ? in[kDefault] : result);
  }
  return results;
}

Value joined_items(In in) {
  List parts = in.items();
  for (Value& part : parts) part = attribute_of(part, in[2]);
  return joined(parts, in[1].printed(), in.allowance);
}

/// What an item is sorted or told apart by.
Value sort_key(const Value& item, const Value& attribute, const Value& case_sensitive) {
  const Value key = attribute_of(item, attribute);
  return key.as<MarkedText>() && !case_sensitive.is_true() ? in_case(key.text(), Case::Lower) : key;
}

List sorted_by(const List& items, const Value& attribute, const Value& case_sensitive, const Value& reverse) {
  std::vector<std::pair<Value, Value>> keyed;
  keyed.reserve(items.size());
  for (const Value& item : items) keyed.emplace_back(sort_key(item, attribute, case_sensitive), item);
  std::ranges::stable_sort(keyed, [&](const auto& a, const auto& b) {
    return reverse.is_true() ? is_less(b.first, a.first) : is_less(a.first, b.first);
  });
  List sorted;
  sorted.reserve(items.size());
  for (const auto& [key, item] : keyed) sorted.push_back(item);
  return sorted;
}

Value sorted_pairs(In in) {
  const int64_t by = in[2] == Value("value") ? 1 : 0;
  return sorted_by(*pairs_of(in).as<List>(), by, in[1], in[3]);
}

template <bool kLargest>
Value extreme(In in) {
  return Value(sorted_by(in.items(), in[2], in[1], kLargest)).at(int64_t{0});
}

Value distinct(In in) {
  Dict firsts;
  for (const Value& item : in.items()) {
    in.allowance.spend(std::ssize(firsts.keys));
    const Value key = sort_key(item, in[2], in[1]);
    if (find_in(firsts, key) == nullptr) assign_in(firsts, key, item);
  }
  return firsts.values;
}

Value reversed(In in) {
  List all = in.items();
  std::ranges::reverse(all);
  return in[0].as<MarkedText>() ? Value(joined(all, {}, in.allowance)) : Value(all);
}

const Dict& mapping_in(In in) {
  if (!in[0].as<Dict>()) in[0].refuse("get a field of");
  return *in[0].as<Dict>();
}

template <Case kCase>
Value recased(In in) {
  return in_case(in[0].printed(), kCase);
}

/// The second operand is a string, or a list of them.
template <bool kAtStart>
Value has_affix(In in) {
  return std::ranges::any_of(in[1].as<List>() ? in[1].items() : List{in[1]}, [&](const Value& affix) {
    return kAtStart ? in.bytes(0).starts_with(affix.text().bytes()) : in.bytes(0).ends_with(affix.text().bytes());
  });
}

Value stripped_of(In in, const MarkedText& text, Ends ends) {
  return stripped(text, ends, in.has(1) ? &in.bytes(1) : nullptr);
}

List parts_between(In in, const MarkedText& text, const std::string& separator, int64_t most_cuts) {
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
  return joined(parts_between(in, in[0].printed(), in.bytes(1), in.integer_or(3, -1)), in[2].printed(), in.allowance);
}

Value split_text(In in) {
  if (in.has(1)) return parts_between(in, in[0].text(), in.bytes(1), in.integer_or(2, -1));
  if (in.has(2)) fail(ErrorKind::Unsupported, "maxsplit without a separator is not supported");
  return words_of(in[0].text());
}

Value indented(In in) {
  const Value indent = in[1].as<MarkedText>() ? in[1] : times({{" ", in.integer_or(1, 4)}, in.allowance});
  List lines = parts_between(in, in[0].text(), "\n", -1);
  for (Value& line : lines) {
    const bool is_indented = &line == lines.data() ? in[2].is_true() : line.is_true() || in[3].is_true();
    if (is_indented) line = indent.printed().append(line.text());
    in.allowance.spend_on(line);
  }
  return joined(lines, MarkedText("\n"), in.allowance);
}

Value as_json(In in) {
  JsonStyle style{.ensure_ascii = in[1].is_true(), .sort_keys = in[4].is_true()};
  if (in.has(2)) {
    style.indent = std::clamp<int64_t>(in[2].integer(), 0, 64);
    style.comma = ",";
  }
  if (in.has(3)) {
    style.comma = in[3].at(int64_t{0}).text().bytes();
    style.colon = in[3].at(int64_t{1}).text().bytes();
  }
  return to_json(in[0], style, in.allowance);
}

Value value_or_default(In in) {
  const bool absent = !in[0].is_defined() || (in[2].is_true() && !in[0].is_true());
  return !absent ? in[0] : in[1].is_defined() ? in[1] : Value("");
}

Value field_or_default(In in) {
  const Value* found = find_in(mapping_in(in), in[1]);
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

/// To Jinja, `schema.items` is the mapping's method even if it has such a key: true, and without fields.
Value method_or_field(In in) { return in[0].as<Dict>() ? Namespace{std::make_shared<Dict>()} : in[0].at(in[1]); }

Value is_same(In in) {
  if (!in[1].scalar<bool>() && !in[1].scalar<None>()) {
    fail(ErrorKind::Unsupported, "sameas is supported only with true, false and none");
  }
  return in[0] == in[1] && !in[0].scalar<int64_t>() && !in[0].scalar<double>();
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
      {"-", binary([](In in) -> Value { return computed(in, std::minus()); })},
      {"*", binary(times)},
      {"/", binary(quotient)},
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
      {"is integer", glance([](In in) -> Value { return in[0].scalar<int64_t>() != nullptr; })},
      {"is float", glance([](In in) -> Value { return in[0].scalar<double>() != nullptr; })},
      {"is number", glance([](In in) -> Value { return !in[0].as<MarkedText>() && number_in(in[0]); })},
      {"is odd", glance([](In in) -> Value { return in[0].integer() % 2 != 0; })},
      {"is even", glance([](In in) -> Value { return in[0].integer() % 2 == 0; })},
      {"is sameas", binary(is_same)},

      {"| length", glance(length_of)},
      {"| list", unary([](In in) -> Value { return in.items(); })},
      {"| items", unary(pairs_of)},
      {"| first", glance([](In in) { return Value(in.items()).at(int64_t{0}); })},
      {"| last", glance([](In in) { return Value(in.items()).at(int64_t{-1}); })},
      {"| string", unary([](In in) -> Value { return in[0].printed(); })},
      {"| trim", binary([](In in) { return stripped_of(in, in[0].printed(), Ends::Both); })},
      {"| safe", unary([](In in) -> Value { return in[0].printed(); })},
      {"| int", {{"value", "default"}, as_integer}},
      {"| float", unary([](In in) -> Value { return number_in(in[0]).value_or(0); })},
      {"| lower", unary(recased<Case::Lower>)},
      {"| upper", unary(recased<Case::Upper>)},
      {"| capitalize", unary(recased<Case::Capitalized>)},
      {"| indent", {{"value", "width", "first", "blank"}, indented}},
      {"| join", {{"value", "d", "attribute"}, joined_items}},
      {"| select", {{"value", "test", "other"}, sifted<true, false>}},
      {"| reject", {{"value", "test", "other"}, sifted<false, false>}},
      {"| selectattr", {{"value", "attribute", "test", "other"}, sifted<true, true>}},
      {"| rejectattr", {{"value", "attribute", "test", "other"}, sifted<false, true>}},
      {"| map", {{"value", "filter", "first", "second", "attribute", "default"}, mapped}},
      {"| reverse", unary(reversed)},
      {"| unique", {{"value", "case_sensitive", "attribute"}, distinct}},
      {"| min", {{"value", "case_sensitive", "attribute"}, extreme<false>}},
      {"| max", {{"value", "case_sensitive", "attribute"}, extreme<true>}},
      {"| dictsort", {{"value", "case_sensitive", "by", "reverse"}, sorted_pairs}},
      {"| sort",
       {{"value", "reverse", "case_sensitive", "attribute"},
        [](In in) -> Value { return sorted_by(in.items(), in[3], in[2], in[1]); }}},
      {"| replace", {{"value", "old", "new", "count"}, with_replacement}},
      {"| default", {{"value", "default_value", "boolean"}, value_or_default}},
      {"| tojson", {{"value", "ensure_ascii", "indent", "separators", "sort_keys"}, as_json}},

      {".", {{"value", "name"}, method_or_field, false}},
      {".items()", unary(pairs_of)},
      {".keys()", unary([](In in) -> Value { return mapping_in(in).keys; })},
      {".values()", unary([](In in) -> Value { return mapping_in(in).values; })},
      {".join()", binary([](In in) -> Value { return joined(in[1].items(), in[0].text(), in.allowance); })},
      {".get()", {{"value", "key", "default"}, field_or_default, false}},
      {".strip()", binary([](In in) { return stripped_of(in, in[0].text(), Ends::Both); })},
      {".lstrip()", binary([](In in) { return stripped_of(in, in[0].text(), Ends::Start); })},
      {".rstrip()", binary([](In in) { return stripped_of(in, in[0].text(), Ends::End); })},
      {".startswith()", binary(has_affix<true>)},
      {".endswith()", binary(has_affix<false>)},
      {".split()", {{"value", "sep", "maxsplit"}, split_text}},

      {"range()", {{"start", "stop", "step"}, range_of}},
      {"strftime_now()", {{"format"}, local_time_as}},
      {"raise_exception()", {{"message"}, [](In in) -> Value { fail("{}", in[0].printed().bytes()); }}},
  };
  return table;
}

/// Null for a name that is not known.
const Builtin* builtin_called(const std::string& name) {
  static const std::map<std::string, std::string> synonyms{{"is equalto", "=="},
                                                           {"is eq", "=="},
                                                           {"is ==", "=="},
                                                           {"is ne", "!="},
                                                           {"is !=", "!="},
                                                           {"is lt", "<"},
                                                           {"is <", "<"},
                                                           {"is gt", ">"},
                                                           {"is >", ">"},
                                                           {"is le", "<="},
                                                           {"is <=", "<="},
                                                           {"is ge", ">="},
                                                           {"is >=", ">="},
                                                           {"is in", "in"},
                                                           {"| count", "| length"},
                                                           {"| d", "| default"},
                                                           {".lower()", "| lower"},
                                                           {".upper()", "| upper"},
                                                           {".capitalize()", "| capitalize"},
                                                           {".replace()", "| replace"}};
  auto found = builtins().find(name);
  if (found == builtins().end() && synonyms.contains(name)) found = builtins().find(synonyms.at(name));
  return found == builtins().end() ? nullptr : &found->second;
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

bool is_builtin(const std::string& name) { return builtin_called(name) != nullptr; }

Value apply(const Call& call) {
  if (call.name == "namespace()") return new_namespace(call);
  const Builtin* found = builtin_called(call.name);
  if (found == nullptr) fail(ErrorKind::Unsupported, "\"{}\" is not supported", call.name);
  const Builtin& builtin = *found;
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
