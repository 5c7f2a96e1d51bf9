#include "tools/libregio/text/jinja/template.hpp"

#include <algorithm>
#include <optional>
#include <utility>

#include "tools/libregio/text/jinja/builtins.hpp"

namespace regio::language::jinja {
namespace {

int64_t weight_of(const Variables& variables) {
  int64_t weight = 0;
  for (const auto& [name, value] : variables) weight += value.weight();
  return weight;
}

Value loop_variable(const List& items, int64_t place) {
  static const List keys{"index0", "index", "revindex0", "revindex", "first", "last", "length", "previtem", "nextitem"};
  const int64_t size = std::ssize(items);
  const Value previous = place > 0 ? items[place - 1] : Undefined{"loop.previtem"};
  const Value next = place + 1 < size ? items[place + 1] : Undefined{"loop.nextitem"};
  return Dict{keys, List{place, place + 1, size - place - 1, size - place, place == 0, place == size - 1, size,
                         previous, next}};
}

class Renderer {
 public:
  explicit Renderer(const Variables& variables) : scopes_{variables}, allowance_(weight_of(variables)) {}

  MarkedText render(const Node& root) {
    try {
      run(root);
    } catch (const Error& error) {
      fail(error.kind(), "line {}: {}", line_, error.what());
    }
    return std::move(out_);
  }

 private:
  using Kind = Node::Kind;

  void run(const Node& node) {
    allowance_.spend(1);
    switch (node.kind) {
      case Kind::Print:
        return print(value_of(node.parts[0]));
      case Kind::If:
        for (size_t k = 0; k < node.parts.size(); k += 2) {
          if (value_of(node.parts[k]).is_true()) return run(node.parts[k + 1]);
        }
        return;
      case Kind::For:
        return run_loop(node);
      case Kind::Break:
      case Kind::Continue:
        jump_ = node.kind;
        return;
      case Kind::Unpack:
        return bind(node.labels, value_of(node.parts[0]));
      case Kind::Set:
        return assign(node, value_of(node.parts[0]));
      case Kind::Macro:
        macros_[node.name] = &node;
        return;
      default:
        for (size_t k = 0; k < node.parts.size() && !jump_; ++k) run(node.parts[k]);
    }
  }

  void print(const Value& value) {
    allowance_.spend_on(value);
    allowance_.require_room(std::ssize(out_.append(value.printed()).bytes()));
  }

  /// What a block prints, in a scope of its own.
  MarkedText captured(const Node& block, Variables scope) {
    scopes_.push_back(std::move(scope));
    MarkedText earlier = std::exchange(out_, {});
    run(block);
    scopes_.pop_back();
    return std::exchange(out_, std::move(earlier));
  }

  /// A macro sees its parameters and the outermost scope.
  Value call_macro(const Node& macro, const Node& call, const List& arguments) {
    constexpr int kMostOpenHeight = 300;  // bounds the stack
    if ((open_height_ += macro.height) > kMostOpenHeight) fail(ErrorKind::Limit, "macros call each other too deeply");
    Variables scope;
    for (size_t k = 0; k < arguments.size(); ++k) {
      const std::string& name = call.labels[k].empty() && k < macro.labels.size() ? macro.labels[k] : call.labels[k];
      if (std::count(macro.labels.begin(), macro.labels.end(), name) == 0) fail("{} has no such parameter", macro.name);
      scope[name] = arguments[k];
    }
    const size_t callers_scopes = std::exchange(hidden_scopes_, scopes_.size() - 1);
    for (size_t k = 0; k < macro.labels.size(); ++k) {
      if (!scope.contains(macro.labels[k])) scope[macro.labels[k]] = value_of(macro.parts[k]);
    }
    Value text = captured(macro.parts.back(), std::move(scope));
    hidden_scopes_ = callers_scopes;
    open_height_ -= macro.height;
    allowance_.spend_on(text);
    return text;
  }

  /// Each turn has a scope of its own: only a namespace carries a value out of it.
  void run_loop(const Node& loop) {
    List items;
    for (const Value& item : value_of(loop.parts[0]).items()) {
      open_scope(loop.labels, item);
      if (value_of(loop.parts[1]).is_true()) items.push_back(item);
      scopes_.pop_back();
    }
    for (int64_t place = 0; place < std::ssize(items); ++place) {
      open_scope(loop.labels, items[place]);
      scopes_.back()["loop"] = loop_variable(items, place);
      run(loop.parts[2]);
      scopes_.pop_back();
      if (std::exchange(jump_, std::nullopt) == Kind::Break) break;
    }
    scopes_.emplace_back();
    if (items.empty()) run(loop.parts[3]);
    scopes_.pop_back();
  }

  void open_scope(const std::vector<std::string>& names, const Value& item) {
    scopes_.emplace_back();
    bind(names, item);
  }

  void bind(const std::vector<std::string>& names, const Value& item) {
    const List values = names.size() == 1 ? List{item} : item.items();
    if (values.size() != names.size()) fail("cannot unpack {} values into {} names", values.size(), names.size());
    allowance_.spend(std::ssize(names));
    for (size_t k = 0; k < names.size(); ++k) scopes_.back()[names[k]] = values[k];
  }

  void assign(const Node& statement, const Value& value) {
    if (statement.labels.empty()) {
      scopes_.back()[statement.name] = value;
      return;
    }
    const Value owner = variable(statement.name);
    if (!owner.scalar<Namespace>()) owner.refuse("set a field of");
    if (value.scalar<Namespace>()) fail(ErrorKind::Unsupported, "a namespace inside another value is not supported");
    Dict& fields = *owner.scalar<Namespace>()->fields;
    allowance_.spend(std::ssize(fields.keys));
    assign_in(fields, statement.labels[0], value);
  }

  Value variable(const std::string& name) const {
    for (size_t level = scopes_.size(); level-- > 0;) {
      const bool is_hidden = level > 0 && level <= hidden_scopes_;
      if (!is_hidden && scopes_[level].contains(name)) return scopes_[level].at(name);
    }
    // Templates ask whether a function is defined.
    return is_builtin(name + "()") ? Value(true) : Value(Undefined{name});
  }

  Value value_of(const Node& node) {
    allowance_.spend(1);
    line_ = node.line;
    switch (node.kind) {
      case Kind::Literal:
        return node.literal;
      case Kind::Variable:
        return variable(node.name);
      case Kind::Capture:
        return captured(node.parts[0], {});
      case Kind::Choice:
        return value_of(node.parts[value_of(node.parts[0]).is_true() ? 1 : 2]);
      case Kind::And:
      case Kind::Or: {
        const Value left = value_of(node.parts[0]);
        return left.is_true() == (node.kind == Kind::Or) ? left : value_of(node.parts[1]);
      }
      default:
        return combined(node);
    }
  }

  /// What is made of the values of all its parts.
  Value combined(const Node& node) {
    List parts;
    int64_t weight = 0;
    for (const Node& part : node.parts) allowance_.require_room(weight += parts.emplace_back(value_of(part)).weight());
    if (macros_.contains(node.name)) return call_macro(*macros_.at(node.name), node, parts);
    if (node.kind == Kind::Operation) return apply({node.name, parts, node.labels, allowance_});
    if (node.kind == Kind::Items) return parts;
    if (node.kind == Kind::Item) {
      if (parts[0].as<MarkedText>() && parts[1].scalar<int64_t>()) allowance_.spend(parts[0].weight());
      if (const Dict* dict = parts[0].as<Dict>()) allowance_.spend(std::ssize(dict->keys) / 8);
      return parts[0].at(parts[1]);
    }
    Dict dict;
    for (size_t k = 0; k < parts.size(); k += 2) {
      allowance_.spend(std::ssize(dict.keys));
      assign_in(dict, parts[k], parts[k + 1]);
    }
    return dict;
  }

  std::vector<Variables> scopes_;
  size_t hidden_scopes_ = 0;  ///< After the outermost, those of a macro's callers.
  std::map<std::string, const Node*> macros_;
  std::optional<Kind> jump_;  ///< A break or continue on its way to its loop.
  int open_height_ = 0;
  Allowance allowance_;
  MarkedText out_;
  int line_ = 1;
};

void collect_words(const Node& node, std::set<std::string>& words) {
  if (node.kind == Node::Kind::Variable) words.insert(node.name);
  if (node.literal.as<MarkedText>()) words.insert(node.literal.text().bytes());
  for (const Node& part : node.parts) collect_words(part, words);
}

}  // namespace

Template::Template(std::string_view source) : root_(parse_template(source)) { collect_words(root_, words_); }

MarkedText Template::render(const Variables& variables) const { return Renderer(variables).render(root_); }

}  // namespace regio::language::jinja
