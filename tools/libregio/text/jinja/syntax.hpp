// The tree of a template.
#pragma once

#include "tools/libregio/text/jinja/value.hpp"

namespace regio::language::jinja {

struct Node {
  /// Each with its `parts`.
  enum class Kind {
    Block,      ///< Statements.
    Print,      ///< An expression.
    If,         ///< Conditions, each with its block.
    For,        ///< A list, a condition, a block and one for an empty list. `labels` name the item.
    Break,      ///< None.
    Continue,   ///< None.
    Unpack,     ///< A value for the names in `labels`.
    Set,        ///< A value for `name`, or for its field `labels[0]`.
    Macro,      ///< The default of each parameter in `labels`, and a block.
    Capture,    ///< A block, whose text is the value.
    Literal,    ///< None; see `literal`.
    Variable,   ///< None.
    Items,      ///< Items.
    Dict,       ///< Keys, each with its value.
    Item,       ///< A container and a key.
    Choice,     ///< A condition, and the values if it holds and if not.
    And,        ///< Two operands.
    Or,         ///< Two operands.
    Operation,  ///< Arguments, each with its label or "". `name` is a macro's, or one in builtins.cpp.
  };

  Kind kind = Kind::Block;
  int line = 0;
  std::string name;
  std::vector<Node> parts;
  std::vector<std::string> labels;
  Value literal;
  int height = 1;
};

/// Refuses by name the tags that it does not know, and trees that are too deep.
Node parse_template(std::string_view source);

}  // namespace regio::language::jinja
