// A small YAML file, read by libyaml.
#pragma once

#include <string>
#include <vector>

namespace regio::data {

/// Text, a list or a mapping. Text stays as it is written: "no" and "007" are names.
struct YamlNode {
  enum class Kind : uint8_t { Null, Text, List, Mapping };
  Kind kind = Kind::Null;
  int64_t line = 0;
  std::string key;  ///< In the mapping that holds it.
  std::string text;
  std::vector<YamlNode> items;
};

/// The mapping at the top, to `depth` levels. Deeper lists and mappings come without their items.
YamlNode read_yaml(const std::string& path, const std::string& encoding, int depth);

}  // namespace regio::data
