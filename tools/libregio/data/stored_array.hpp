// An array on disk, whose rows can be read in any order.
#pragma once

#include "npy.hpp"
#include "regio/files.hpp"

namespace regio::data {

class StoredArray {
 public:
  /// The elements start at `offset_bytes` of `file`. An array in Fortran order is first copied to a scratch file.
  StoredArray(NpyHeader layout, std::shared_ptr<const File> file, int64_t offset_bytes,
              const std::string& scratch_directory);

  const Shape& shape() const { return layout_.shape; }
  Tensor read_all() const;
  /// Entries of the first axis.
  Tensor read_rows(std::span<const int64_t> rows, int64_t axis = 0) const;

 private:
  void gather_rows(const std::string& scratch_directory);
  Tensor normalised(Tensor rows) const;

  NpyHeader layout_;  ///< With Fortran order, each row is contiguous and in that order.
  std::shared_ptr<const File> file_;
  int64_t offset_bytes_;
};

/// Throws if it overflows.
int64_t array_bytes(DType type, const Shape& shape);

}  // namespace regio::data
