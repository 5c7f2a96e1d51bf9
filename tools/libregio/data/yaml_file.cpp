#include "yaml_file.hpp"

#include <yaml.h>

#include <set>

#include "fail.hpp"
#include "text_reader.hpp"

namespace regio::data {
namespace {

YamlNode copy_of(yaml_document_t& document, const yaml_node_t& source, int depth) {
  YamlNode node{.line = static_cast<int64_t>(source.start_mark.line) + 1};
  const auto child = [&](int id) { return copy_of(document, *yaml_document_get_node(&document, id), depth - 1); };
  if (source.type == YAML_SCALAR_NODE) {
    node.text.assign(reinterpret_cast<const char*>(source.data.scalar.value), source.data.scalar.length);
    const bool is_null = node.text.empty() || (source.data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
                                               (node.text == "null" || node.text == "~"));
    node.kind = is_null ? YamlNode::Kind::Null : YamlNode::Kind::Text;
    return node;
  }
  node.kind = source.type == YAML_SEQUENCE_NODE ? YamlNode::Kind::List : YamlNode::Kind::Mapping;
  if (depth == 0) return node;
  if (node.kind == YamlNode::Kind::List) {
    const auto& items = source.data.sequence.items;
    for (const int id : std::span(items.start, items.top)) node.items.push_back(child(id));
    return node;
  }
  std::set<std::string> keys;
  for (const yaml_node_pair_t& pair : std::span(source.data.mapping.pairs.start, source.data.mapping.pairs.top)) {
    const YamlNode key = child(pair.key);
    if (!keys.insert(key.text).second) fail("line {}: \"{}\" is given twice", key.line, key.text);
    node.items.emplace_back(child(pair.value)).key = key.text;
  }
  return node;
}

}  // namespace

YamlNode read_yaml(const std::string& path, const std::string& encoding, int depth) {
  return within(path, [&] {
    const std::string text = read_text(path, encoding);
    yaml_parser_t parser;
    if (yaml_parser_initialize(&parser) == 0) throw std::bad_alloc();
    const std::unique_ptr<yaml_parser_t, void (*)(yaml_parser_t*)> parser_owner(&parser, yaml_parser_delete);
    yaml_parser_set_input_string(&parser, reinterpret_cast<const unsigned char*>(text.data()), text.size());
    yaml_document_t document;
    if (yaml_parser_load(&parser, &document) == 0) {
      fail("line {} is not YAML: {}", parser.problem_mark.line + 1,
           parser.problem != nullptr ? parser.problem : "it cannot be read");
    }
    const std::unique_ptr<yaml_document_t, void (*)(yaml_document_t*)> document_owner(&document, yaml_document_delete);
    const yaml_node_t* top = yaml_document_get_root_node(&document);
    if (top == nullptr || top->type != YAML_MAPPING_NODE) fail("it has no lines of the form \"key: value\"");
    return copy_of(document, *top, depth);
  });
}

}  // namespace regio::data
