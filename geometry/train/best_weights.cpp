#include "geometry/train/best_weights.hpp"

namespace regio {

void BestWeights::reserve() {
  if (!file_) file_ = File::scratch(directory_);
}

void BestWeights::keep(const std::vector<Parameter>& parameters, const std::function<Tensor(const Parameter&)>& fetch) {
  reserve();
  clear();
  std::map<std::string, int64_t> offsets;
  int64_t offset = 0;
  for (const Parameter& parameter : parameters) {
    const Tensor tensor = fetch(parameter);
    file_->write(offset, tensor.data(), tensor.size_bytes());
    offsets[parameter.name] = offset;
    offset += tensor.size_bytes();
  }
  offsets_ = std::move(offsets);
}

Tensor BestWeights::read(const Parameter& parameter) const {
  Tensor tensor(parameter.weight->dtype(), parameter.weight->shape());
  file_->read(offsets_.at(parameter.name), tensor.data(), tensor.size_bytes());
  return tensor;
}

}  // namespace regio
