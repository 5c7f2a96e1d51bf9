#include "stored_array.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "fail.hpp"

namespace regio::data {
namespace {

/// Turns each row from Fortran order to row-major.
Tensor with_rows_reordered(const Tensor& rows) {
  const Shape& shape = rows.shape();
  const int64_t width = element_bytes(rows.dtype());
  Shape strides(shape.size());
  int64_t stride = width;
  for (size_t axis = 1; axis < shape.size(); ++axis) strides[axis] = std::exchange(stride, stride * shape[axis]);
  strides[0] = stride;

  Tensor result(rows.dtype(), shape);
  Shape at(shape.size());
  int64_t source = 0;
  for (int64_t i = 0; i < rows.size(); ++i) {
    std::memcpy(result.data() + i * width, rows.data() + source, width);
    for (size_t axis = shape.size(); axis-- > 0;) {
      source += strides[axis];
      if (++at[axis] < shape[axis]) break;
      source -= strides[axis] * std::exchange(at[axis], 0);
    }
  }
  return result;
}

}  // namespace

int64_t array_bytes(DType type, const Shape& shape) {
  const int64_t count = element_count(shape);
  if (count > INT64_MAX / 16) fail(ErrorKind::Limit, "shape {} is too large", to_string(shape));
  return count * element_bytes(type);
}

StoredArray::StoredArray(NpyHeader layout, std::shared_ptr<const File> file, int64_t offset_bytes,
                         const std::string& scratch_directory)
    : layout_(std::move(layout)), file_(std::move(file)), offset_bytes_(offset_bytes) {
  layout_.fortran_order &= shape().size() > 1 && element_count(shape()) > 0;
  if (layout_.fortran_order) gather_rows(scratch_directory);
}

// In Fortran order a row is spread over the whole file. This transposes it tile by tile, in bounded memory.
void StoredArray::gather_rows(const std::string& scratch_directory) {
  constexpr int64_t kTile = 256;
  const int64_t width = element_bytes(layout_.type);
  const int64_t rows = shape()[0];
  const int64_t columns = element_count(shape()) / rows;
  const std::shared_ptr<File> gathered = File::scratch(scratch_directory);
  std::vector<char> tile(kTile * kTile * width);
  std::vector<char> line(kTile * width);
  for (int64_t top = 0; top < rows; top += kTile) {
    for (int64_t left = 0; left < columns; left += kTile) {
      const int64_t height = std::min(kTile, rows - top);
      const int64_t length = std::min(kTile, columns - left);
      for (int64_t column = 0; column < length; ++column) {
        file_->read(offset_bytes_ + ((left + column) * rows + top) * width, &tile[column * kTile * width],
                    height * width);
      }
      for (int64_t row = 0; row < height; ++row) {
        for (int64_t column = 0; column < length; ++column) {
          std::memcpy(&line[column * width], &tile[(column * kTile + row) * width], width);
        }
        gathered->write(((top + row) * columns + left) * width, line.data(), length * width);
      }
    }
  }
  file_ = gathered;
  offset_bytes_ = 0;
}

Tensor StoredArray::normalised(Tensor rows) const {
  const int64_t width = element_bytes(layout_.type);
  std::byte* const end = rows.data() + rows.size_bytes();
  if (layout_.big_endian) {
    for (std::byte* element = rows.data(); element != end; element += width) std::reverse(element, element + width);
  }
  if (layout_.type == DType::Bool) {
    std::replace_if(
        rows.data(), end, [](std::byte byte) { return byte != std::byte{0}; }, std::byte{1});
  }
  if (layout_.fortran_order && rows.rank() > 2) return with_rows_reordered(rows);
  return rows;
}

Tensor StoredArray::read_all() const {
  Tensor all(layout_.type, shape());
  file_->read(offset_bytes_, all.data(), all.size_bytes());
  return normalised(std::move(all));
}

Tensor StoredArray::read_rows(std::span<const int64_t> rows, int64_t axis) const {
  if (axis > 0 && layout_.fortran_order) {
    fail("an array whose examples lie on axis {} must be in C order; save np.ascontiguousarray of it", axis);
  }
  Shape extents = shape();
  const int64_t available = std::exchange(extents[axis], std::ssize(rows));
  const int64_t blocks = element_count({extents.begin(), extents.begin() + axis});
  const int64_t row_bytes = array_bytes(layout_.type, {extents.begin() + axis + 1, extents.end()});
  for (const int64_t row : rows) {
    if (row < 0 || row >= available) fail("row {} is outside the {} examples", row, available);
  }
  Tensor picked(layout_.type, extents);
  for (int64_t block = 0; block < blocks; ++block) {
    for (size_t first = 0, end = 0; first < rows.size(); first = end) {
      for (++end; end < rows.size() && rows[end] == rows[end - 1] + 1;) ++end;
      file_->read(offset_bytes_ + (block * available + rows[first]) * row_bytes,
                  picked.data() + (block * rows.size() + first) * row_bytes, (end - first) * row_bytes);
    }
  }
  return normalised(std::move(picked));
}

}  // namespace regio::data
