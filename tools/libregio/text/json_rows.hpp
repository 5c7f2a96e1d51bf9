// The objects of a JSON Lines file or of one JSON list, read one at a time.
#pragma once

#include "regio/data.hpp"
#include "regio/files.hpp"
#include "tools/libregio/text/json.hpp"

namespace regio::language {

struct RowPlace {
  int64_t line = 0;
  int64_t item = 0;  ///< In a list, which may be all on one line. From 1.

  std::string name() const {
    return item > 0 ? fmt::format("row {} on line {}", item, line) : fmt::format("line {}", line);
  }
};

bool holds_json(const std::shared_ptr<const File>& file, const data::Options& options);

/// An object may take several lines. What `visit` throws is given the row's place.
void for_each_json_row(const std::shared_ptr<const File>& file, const data::Options& options,
                       const std::function<void(const RowPlace&, Json)>& visit);

}  // namespace regio::language
