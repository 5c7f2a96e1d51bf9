#include "tools/libregio/train/shelf.hpp"

namespace regio {

void Shelf::reserve(int64_t size_bytes) {
  if (!file_ && size_bytes > memory_bytes_) file_ = File::scratch(directory_);
}

Shelf::Place Shelf::put(const Tensor& tensor) {
  Place place{tensor.dtype(), tensor.shape(), std::nullopt, written_bytes_};
  if (held_bytes_ + tensor.size_bytes() <= memory_bytes_) {
    held_bytes_ += tensor.size_bytes();
    place.held = tensor.clone();
    return place;
  }
  reserve(held_bytes_ + tensor.size_bytes());
  file_->write(written_bytes_, tensor.data(), tensor.size_bytes());
  written_bytes_ += tensor.size_bytes();
  return place;
}

Tensor Shelf::get(const Place& place) const {
  if (place.held) return *place.held;
  Tensor tensor(place.type, place.shape);
  file_->read(place.offset, tensor.data(), tensor.size_bytes());
  return tensor;
}

}  // namespace regio
