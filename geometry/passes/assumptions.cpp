#include "geometry/passes/assumptions.hpp"

#include <algorithm>
#include <cstring>

namespace regio {
namespace {

bool have_same_bytes(const Tensor& a, const Tensor& b) {
  return a.size() == 0 || std::memcmp(a.data(), b.data(), a.size_bytes()) == 0;
}

}  // namespace

Assumptions::Assumptions(const Builder& builder, CompileOptions options)
    : backend_(builder.backend()),
      options_(std::move(options)),
      samples_(builder.assumed_inputs()),
      reads_variables_(builder.assumes_variables()) {
  options_.precision = Precision::Float32;  // as the builder computed them
  Values values;
  for (const auto& [id, contents] : builder.assumed_values()) {
    values.emplace_back(nullptr, id);  // `extract` takes no more than their names
    expected_.push_back(contents);
  }
  program_ = extract(builder, values);
}

Executable& Assumptions::prepare() {
  if (!check_) {
    check_.emplace(program_, backend_, options_);
    program_ = {};
  }
  check_->prepare();
  return *check_;
}

bool Assumptions::hold_for(std::span<const Tensor> inputs) {
  const auto is_sample = [&](const auto& sample) { return have_same_bytes(inputs[sample.first], sample.second); };
  if (!reads_variables_ && std::ranges::all_of(samples_, is_sample)) return true;
  Executable& check = prepare();
  try {
    return std::ranges::equal(check.run(inputs), expected_, have_same_bytes);
  } catch (const Error&) {
    return false;  // within a branch that these inputs do not take; or else planning anew meets the error again
  }
}

}  // namespace regio
