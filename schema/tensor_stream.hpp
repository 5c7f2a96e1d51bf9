// Tensors that are written one at a time, so that saving never holds them all.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "regio/tensor.hpp"

namespace regio {

/// A tensor whose elements are fetched when their turn comes, and dropped once written.
struct PendingTensor {
  std::string name;
  DType type = DType::Float32;  ///< The type in the file.
  Shape shape;
  std::function<Tensor()> fetch;  ///< Called once. Gives `shape`, in any type.
};
using PendingTensors = std::vector<PendingTensor>;

/// A tensor that is at hand already.
PendingTensor pending(std::string name, const Tensor& tensor);

/// Fetches the tensor and converts it. Throws, naming it, when a finite element overflows the file's type.
Tensor fetched(const PendingTensor& tensor);

inline std::string_view bytes_of(const Tensor& tensor) {
  return {reinterpret_cast<const char*>(tensor.data()), static_cast<size_t>(tensor.size_bytes())};
}

}  // namespace regio
