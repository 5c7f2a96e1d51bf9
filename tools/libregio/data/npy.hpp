// The header of NumPy's array format.
#pragma once

#include <string_view>

#include "regio/files.hpp"
#include "regio/tensor.hpp"

namespace regio::data {

constexpr std::string_view kNpyMagic = "\x93NUMPY";

struct NpyHeader {
  DType type = DType::Float32;
  Shape shape;
  bool big_endian = false;
  bool fortran_order = false;
  int64_t size_bytes = 0;  ///< Of the header itself.
};

NpyHeader read_npy_header(const File& file, int64_t offset_bytes);
std::string npy_header(DType type, const Shape& shape);

}  // namespace regio::data
