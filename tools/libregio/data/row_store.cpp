#include "row_store.hpp"

#include <algorithm>

#include "fail.hpp"

namespace regio::data {

RowStore::RowStore(int64_t rows, int64_t row_bytes, const std::string& scratch_directory)
    : rows_(rows), row_bytes_(row_bytes) {
  constexpr int64_t kMostInMemoryBytes = 1 << 20;
  if (rows * row_bytes > kMostInMemoryBytes) file_ = File::scratch(scratch_directory);
  bytes_ = Tensor(DType::UInt8, {file_ ? 0 : rows * row_bytes});
}

uint8_t* RowStore::window(int64_t first, int64_t count, bool writes) {
  if (first < 0 || first + count > rows_) fail("it is damaged: it has no row {}", first + count);
  const int64_t offset = first * row_bytes_;
  if (!file_) return bytes_.values<uint8_t>().data() + offset;
  if (changed_offset_) file_->write(*changed_offset_, bytes_.data(), bytes_.size());
  changed_offset_ = writes ? std::optional(offset) : std::nullopt;
  if (bytes_.size() != count * row_bytes_) bytes_ = Tensor(DType::UInt8, {count * row_bytes_});
  const int64_t stored = std::clamp<int64_t>(file_->size_bytes() - offset, 0, bytes_.size());
  if (stored > 0) file_->read(offset, bytes_.data(), stored);
  std::fill(bytes_.data() + stored, bytes_.data() + bytes_.size(), std::byte{0});
  return bytes_.values<uint8_t>().data();
}

}  // namespace regio::data
