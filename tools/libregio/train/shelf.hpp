// Tensors that are put aside: the first in memory, and the rest in a scratch file.
#pragma once

#include <optional>

#include "regio/files.hpp"

namespace regio {

/// Little enough for any memory budget. It spares a small job the need for a scratch directory.
constexpr int64_t kSmallShelfBytes = 256 << 10;

class Shelf {
 public:
  struct Place {
    DType type = DType::Float32;
    Shape shape;
    std::optional<Tensor> held;
    int64_t offset = 0;  ///< In the file, unless it is held.
  };

  Shelf(std::string scratch_directory, int64_t memory_bytes)
      : directory_(std::move(scratch_directory)), memory_bytes_(memory_bytes) {}

  /// Makes the file now, if so much in all would need it.
  void reserve(int64_t size_bytes);
  Place put(const Tensor& tensor);
  /// It must not be written.
  Tensor get(const Place& place) const;
  /// Gives the places so far to later tensors.
  void clear() { held_bytes_ = written_bytes_ = 0; }

 private:
  std::string directory_;
  int64_t memory_bytes_;
  int64_t held_bytes_ = 0;
  int64_t written_bytes_ = 0;
  std::shared_ptr<File> file_;
};

}  // namespace regio
