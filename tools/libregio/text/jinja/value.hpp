// What a template computes with. The meanings are Python's.
#pragma once

#include <functional>
#include <memory>
#include <variant>
#include <vector>

#include "tools/libregio/text/json.hpp"
#include "tools/libregio/text/marked_text.hpp"

namespace regio::language::jinja {

class Value;
using List = std::vector<Value>;

struct Undefined {
  std::string name;  ///< What was looked up, for the message.
};
struct None {};
/// Keeps the order of its keys.
struct Dict {
  List keys;
  List values;
};
/// The one thing that can be changed. It can be put into no other value, so there are no cycles.
struct Namespace {
  std::shared_ptr<Dict> fields;
};

/// Copies are cheap.
class Value {
 public:
  Value() = default;
  Value(Undefined undefined) : content_(std::move(undefined)) {}
  Value(None none) : content_(none) {}
  Value(bool truth) : content_(truth) {}
  Value(int64_t integer) : content_(integer) {}
  Value(double real) : content_(real) {}
  Value(MarkedText text);
  Value(const std::string& text) : Value(MarkedText(text)) {}
  Value(const char* text) : Value(MarkedText(text)) {}
  Value(List list);
  Value(Dict dict);
  Value(Namespace space) : content_(std::move(space)) {}
  /// `mark` gives each string and key its origin.
  static Value from_json(const Json& json, const std::function<MarkedText(const std::string&)>& mark);

  /// For Undefined, None, bool, int64_t, double and Namespace.
  template <class T>
  const T* scalar() const {
    return std::get_if<T>(&content_);
  }
  /// For MarkedText, List and Dict.
  template <class T>
  const T* as() const {
    const auto* shared = std::get_if<std::shared_ptr<const T>>(&content_);
    return shared != nullptr ? shared->get() : nullptr;
  }
  bool is_defined() const { return scalar<Undefined>() == nullptr; }
  bool is_true() const;
  /// The bytes and items that it holds, at any depth: what it costs to walk it.
  int64_t weight() const { return weight_; }

  /// These throw if it is something else.
  int64_t integer() const;
  double number() const;
  const MarkedText& text() const;
  /// Throws that `doing` cannot be done to it.
  [[noreturn]] void refuse(std::string_view doing) const;

  /// What `{{ }}` prints.
  MarkedText printed() const;
  /// What `for` walks: items, keys or characters.
  List items() const;
  /// An item, a character or a field; undefined where there is none.
  Value at(const Value& key) const;

  bool operator==(const Value& other) const;

 private:
  void hold(const List& parts);

  std::variant<Undefined, None, bool, int64_t, double, Namespace, std::shared_ptr<const MarkedText>,
               std::shared_ptr<const List>, std::shared_ptr<const Dict>>
      content_;
  int64_t weight_ = 1;
  int depth_ = 0;
};

/// For two strings or two numbers.
bool is_less(const Value& a, const Value& b);

/// Null if the key is absent.
const Value* find_in(const Dict& dict, const Value& key);
void assign_in(Dict& dict, const Value& key, const Value& value);

}  // namespace regio::language::jinja
