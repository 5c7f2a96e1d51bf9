// The rows of an image that a decoder must go over several times.
#pragma once

#include <optional>

#include "regio/files.hpp"

namespace regio::data {

/// Rows that start as zeros. A few stay in memory; many wait in a scratch file.
class RowStore {
 public:
  RowStore(int64_t rows, int64_t row_bytes, const std::string& scratch_directory);

  int64_t row_bytes() const { return row_bytes_; }
  /// These rows, one after another, until the next call. Changes are kept only if it `writes`.
  uint8_t* window(int64_t first, int64_t count, bool writes);

 private:
  int64_t rows_;
  int64_t row_bytes_;
  std::shared_ptr<File> file_;  ///< Null if `bytes_` holds all rows.
  Tensor bytes_;
  std::optional<int64_t> changed_offset_;  ///< Where in the file `bytes_` has yet to be written.
};

}  // namespace regio::data
