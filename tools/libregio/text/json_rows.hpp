// The objects of a JSON Lines file or of one JSON list, read one at a time.
#pragma once

#include "regio/data.hpp"
#include "regio/files.hpp"
#include "tools/libregio/text/json.hpp"

namespace regio::language {

struct RowPlace {
  int64_t line = 0;  ///< From 1, or 0 for an example in memory.
  int64_t item = 0;  ///< In a list, which may be all on one line, from 1. In memory, from 0.

  bool is_in_file() const { return line > 0; }
  std::string name() const {
    if (!is_in_file()) return fmt::format("example {}", item);
    return item > 0 ? fmt::format("row {} on line {}", item, line) : fmt::format("line {}", line);
  }
  std::string name_in(const std::string& file) const { return is_in_file() ? name() + " of " + file : name(); }
};

struct RowObject {
  RowPlace place;
  Json object;
};
/// Gives nothing after the last row.
using NextObject = std::function<std::optional<RowObject>()>;

/// Throws unless `row` is one whole object.
Json object_in(const std::string& row);

bool holds_json(const std::shared_ptr<const File>& file, const data::Options& options);

/// An object may take several lines.
NextObject json_objects(const std::shared_ptr<const File>& file, const data::Options& options);

}  // namespace regio::language
