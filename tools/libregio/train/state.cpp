#include "tools/libregio/train/state.hpp"

#include <algorithm>

#include "core/text.hpp"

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

Variable& TrainState::weight(const std::string& name) const {
  const auto found = std::ranges::find(parameters, name, &Parameter::name);
  if (found == parameters.end()) fail("\"{}\" is not a weight that trains; Trainables::pattern chooses others", name);
  return *found->weight;
}

Variables TrainState::weights() const {
  Variables all;
  for (const Parameter& parameter : parameters) all[parameter.name] = parameter.weight;
  return all;
}

void TrainState::start_run(Progress start) {
  progress = std::move(start);
  best.clear();
  class_record.clear();
}

}  // namespace regio
