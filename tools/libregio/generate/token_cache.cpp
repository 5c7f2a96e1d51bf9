#include "tools/libregio/generate/token_cache.hpp"

#include <algorithm>

namespace regio {

TokenCache::TokenCache(const TokenPorts::Cache& port, const Shape& shape, bool slides)
    : slides_(slides && port.has_tokens), layout_(iota(std::ssize(shape))) {
  if (!port.has_tokens) {
    variable_ = std::make_shared<Variable>(Tensor(port.type(), shape), port.type());
    return;
  }
  // Scores are vectorised along the tokens, so keys that lie this way are not transposed again in every step.
  if (port.holds_keys()) std::swap(layout_[TokenPorts::kTokenAxis], layout_.back());
  token_bytes_ = element_bytes(port.type()) * (port.holds_keys() ? 1 : shape.back());
  allocate(port.type(), shape);
}

void TokenCache::allocate(DType type, const Shape& shape) {
  variable_ = Variable::zeros(type, shape);
  variable_->choose_layout(layout_);
  memory_ = Tensor(DType::UInt8, {variable_->size_bytes() + (slides_ ? run_bytes() : 0)});
  std::fill_n(memory_.data(), memory_.size_bytes(), std::byte{});  // so that a budget sees all its pages
  variable_->move_to(memory_.data(), std::make_shared<Tensor>(memory_));
}

void TokenCache::end_after(int64_t tokens) const {
  if (slides_) variable_->move_to(memory_.data() + tokens * token_bytes_, std::make_shared<Tensor>(memory_));
}

void TokenCache::enlarge(int64_t capacity) {
  const TokenCache old = *this;
  Shape shape = variable_->shape();
  shape[TokenPorts::kTokenAxis] = capacity;
  allocate(variable_->dtype(), shape);
  for (int64_t run = 0; run * run_bytes() < variable_->size_bytes(); ++run)
    std::copy_n(old.first_token() + run * old.run_bytes(), old.run_bytes(), first_token() + run * run_bytes());
}

}  // namespace regio
