#include "schema/tensor_stream.hpp"

#include <algorithm>
#include <cmath>

#include "core/convert.hpp"
#include "core/text.hpp"

namespace regio {
namespace {

void refuse_overflow(const std::string& name, const Tensor& wide, const Tensor& narrow) {
  constexpr int64_t kBlock = 256;
  double before[kBlock];
  double after[kBlock];
  for (int64_t start = 0; start < wide.size(); start += kBlock) {
    const int64_t count = std::min(kBlock, wide.size() - start);
    convert(wide.dtype(), wide.data() + start * element_bytes(wide.dtype()), 1, DType::Float64, before, 1, count);
    convert(narrow.dtype(), narrow.data() + start * element_bytes(narrow.dtype()), 1, DType::Float64, after, 1, count);
    for (int64_t i = 0; i < count; ++i) {
      if (std::isfinite(before[i]) && !std::isfinite(after[i])) {
        fail("tensor \"{}\" holds {}, which overflows its type {}. Lower the learning rate, or use a float32 model.",
             name, before[i], to_string(narrow.dtype()));
      }
    }
  }
}

}  // namespace

PendingTensor pending(std::string name, const Tensor& tensor) {
  return {std::move(name), tensor.dtype(), tensor.shape(), [tensor] { return tensor; }};
}

Tensor fetched(const PendingTensor& tensor) {
  const Tensor given = tensor.fetch();
  ensure(given.shape() == tensor.shape, "a tensor that is saved has the shape that was announced");
  Tensor stored = given.cast(tensor.type);
  if (given.dtype() != tensor.type && is_float(tensor.type)) refuse_overflow(tensor.name, given, stored);
  return stored;
}

}  // namespace regio
