#include <algorithm>
#include <cctype>
#include <utility>

#include "core/text.hpp"
#include "tests/rules/harness.hpp"

namespace regio::test {
namespace {

class Parser {
 public:
  explicit Parser(const std::string& source) : source_(source) {}

  void read_nodes(Graph& graph) {
    while (peek() != '\0' && peek() != '}') {
      Node node{.outputs = names()};
      expect("=");
      node.op = word();
      if (const size_t dot = node.op.rfind('.'); dot != std::string::npos) {
        node.domain = node.op.substr(0, dot);
        node.op.erase(0, dot + 1);
      }
      for (bool more = accept("<"); more; more = !accept(">")) {
        accept(",");
        const std::string name = word();
        expect("=");
        node.attributes[name] = attribute();
      }
      for (expect("("); !accept(")"); accept(",")) node.inputs.push_back(operand(graph));
      graph.nodes.push_back(std::move(node));
    }
  }

  Graph subgraph() {
    Graph graph;
    expect("{");
    if (peek() != '=') {
      for (const std::string& name : names()) graph.inputs.push_back({name});
    }
    expect("=>");
    for (const std::string& name : names()) graph.outputs.push_back({name});
    expect(":");
    read_nodes(graph);
    expect("}");
    return graph;
  }

 private:
  char peek() {
    while (std::isspace(source_[at_]) != 0) ++at_;
    return source_[at_];
  }

  bool accept(std::string_view token) {
    peek();
    if (source_.compare(at_, token.size(), token) != 0) return false;
    at_ += token.size();
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) throw std::logic_error(text("expected {} before: {}", token, source_.substr(at_)));
  }

  std::string word() {
    peek();
    const size_t begin = at_;
    while (std::isalnum(source_[at_]) != 0 || source_[at_] == '_' || source_[at_] == '.' || source_[at_] == '-') ++at_;
    if (at_ == begin) expect("a word");
    return at_ == begin + 1 && source_[begin] == '_' ? "" : source_.substr(begin, at_ - begin);
  }

  std::vector<std::string> names() {
    std::vector<std::string> list{word()};
    while (accept(",")) list.push_back(word());
    return list;
  }

  std::string quoted() {
    expect("'");
    const size_t begin = std::exchange(at_, source_.find('\'', at_) + 1);
    return source_.substr(begin, at_ - 1 - begin);
  }

  Tensor literal() {
    const bool is_list = accept("[");
    std::vector<std::string> words;
    if (!is_list) words = {word()};
    if (is_list && peek() != ']') words = names();
    if (is_list) expect("]");
    const Shape shape = is_list ? Shape{std::ssize(words)} : Shape{};
    const bool is_real =
        std::any_of(words.begin(), words.end(), [](auto& w) { return w.find_first_of(".n") != w.npos; });
    Tensor tensor(is_real ? DType::Float64 : DType::Int64, shape);
    for (size_t k = 0; k < words.size(); ++k) {
      if (is_real) tensor.values<double>()[k] = std::stod(words[k]);
      if (!is_real) tensor.values<int64_t>()[k] = std::stoll(words[k]);
    }
    return tensor;
  }

  std::optional<Tensor> typed_literal() {
    static const std::map<std::string, DType> kPrefixes{{"u8:", DType::UInt8},    {"i8:", DType::Int8},
                                                        {"i32:", DType::Int32},   {"f16:", DType::Float16},
                                                        {"f32:", DType::Float32}, {"bool:", DType::Bool}};
    for (const auto& [prefix, type] : kPrefixes) {
      if (accept(prefix)) return literal().cast(type);
    }
    return std::nullopt;
  }

  std::string operand(Graph& graph) {
    std::optional<Tensor> constant = typed_literal();
    if (!constant && (std::isalpha(peek()) != 0 || peek() == '_')) return word();
    std::string name = text("literal {}", at_);
    graph.initializers[name] = constant ? *constant : literal();
    return name;
  }

  Attribute attribute() {
    if (accept("@")) return AttributeReference{word()};
    if (peek() == '{') return std::make_shared<const Graph>(subgraph());
    if (peek() == '\'') return quoted();
    if (source_.compare(at_, 2, "['") == 0) {
      std::vector<std::string> list;
      for (expect("["); !accept("]"); accept(",")) list.push_back(quoted());
      return list;
    }
    if (const std::optional<Tensor> tensor = typed_literal()) return *tensor;
    const Tensor numbers = literal();
    if (numbers.rank() == 1) {
      return is_float(numbers.dtype()) ? Attribute(numbers.to_vector<float>()) : numbers.to_vector<int64_t>();
    }
    return is_float(numbers.dtype()) ? Attribute(numbers.to_vector<float>()[0]) : numbers.to_vector<int64_t>()[0];
  }

  const std::string& source_;
  size_t at_ = 0;
};

}  // namespace

Network parse_network(const std::string& nodes, int64_t opset) {
  Network network{.opsets = {{"", opset}}};
  Parser(nodes).read_nodes(network.graph);
  for (const Node& node : network.graph.nodes) {
    for (const std::string& name : node.outputs) {
      if (name.starts_with('y')) network.graph.outputs.push_back({name});
    }
  }
  return network;
}

Function parse_function(const std::string& name, const std::string& graph, int64_t opset) {
  Function function{.domain = "local", .name = name, .opsets = {{"", opset}}, .body = Parser(graph).subgraph()};
  const auto declare_references = [&](const Node& node) {
    for (const auto& [attribute, value] : node.attributes) {
      if (const auto* reference = std::get_if<AttributeReference>(&value)) function.defaults[reference->name] = value;
    }
  };
  for (const Node& node : function.body.nodes) visit_nested(node, declare_references);
  return function;
}

}  // namespace regio::test
