#include "core/weight_store.hpp"

#include <mutex>

#include "core/text.hpp"

namespace regio {
namespace {

/// Rules and passes make tensors this small anew for each plan, so they are known by their contents.
constexpr int64_t kLiteralBytes = 256;

std::string identity_key(const Tensor& tensor) {
  std::string key = text("{}{}", static_cast<int>(tensor.dtype()), to_string(tensor.shape()));
  if (tensor.size_bytes() > kLiteralBytes) return text("{}@{};", key, static_cast<const void*>(tensor.data()));
  if (tensor.size() > 0) key.append(reinterpret_cast<const char*>(tensor.data()), tensor.size_bytes());
  return key;
}

}  // namespace

/// It holds on to its sources, so that no other tensor can take an address that its key names.
struct DerivedCopy {
  Tensor contents;
  std::vector<Tensor> sources;
};

SharedWeight stored_weight(const Tensor& tensor) {
  return std::make_shared<const Weight>(Weight{identity_key(tensor), {tensor}});
}

SharedWeight encoded_weight(Encoding encoding) {
  const auto weight = std::make_shared<Weight>();
  weight->key = text("decoded {} {} {} ", encoding.columns, encoding.block_rows, encoding.block_columns);
  weight->sources = {encoding.codes, encoding.scales, encoding.zero_points};
  for (const Tensor& source : weight->sources) weight->key += identity_key(source);
  weight->derive = [encoding](const WeightStore&) { return decoded(encoding); };
  weight->encoding = std::move(encoding);
  return weight;
}

SharedWeight derived_weight(const std::vector<SharedWeight>& operands, const std::string& derivation,
                            Weight::Derive derive) {
  const auto weight = std::make_shared<Weight>();
  weight->key = derivation;
  for (const SharedWeight& operand : operands) {
    weight->key += text(" of {}:{}", operand->key.size(), operand->key);
    weight->sources.insert(weight->sources.end(), operand->sources.begin(), operand->sources.end());
  }
  weight->derive = std::move(derive);
  return weight;
}

struct WeightStore::Shelf {
  std::function<void(const Tensor&)> release_pages;
  std::recursive_mutex mutex;  ///< A derivation borrows its operands.
  std::map<std::string, std::weak_ptr<const DerivedCopy>> copies;
  size_t next_sweep = 0;

  /// Forgets the keys of the copies that have gone, each time their number may have doubled.
  void sweep() {
    if (copies.size() < next_sweep) return;
    std::erase_if(copies, [](const auto& entry) { return entry.second.expired(); });
    next_sweep = 2 * copies.size() + 1;
  }
};

WeightStore::WeightStore(std::function<void(const Tensor&)> release_pages) : shelf_(std::make_shared<Shelf>()) {
  shelf_->release_pages = std::move(release_pages);
}

WeightStore WeightStore::low_memory() const {
  WeightStore handle = *this;
  handle.low_memory_ = true;
  return handle;
}

Tensor WeightStore::borrow(const Weight& weight) const {
  if (!weight.derive) return weight.sources.front();
  const std::scoped_lock lock(shelf_->mutex);
  const auto known = shelf_->copies.find(weight.key);
  std::shared_ptr<const DerivedCopy> copy = known == shelf_->copies.end() ? nullptr : known->second.lock();
  if (!copy) {
    copy = std::make_shared<const DerivedCopy>(DerivedCopy{weight.derive(*this), weight.sources});
    shelf_->sweep();
    shelf_->copies[weight.key] = copy;
    for (const Tensor& source : weight.sources) {
      if (shelf_->release_pages && source.size_bytes() > kLiteralBytes) shelf_->release_pages(source);
    }
  }
  return Tensor::borrow(copy->contents.dtype(), copy->contents.shape(), copy->contents.data(), copy);
}

int64_t WeightStore::size_bytes() const {
  const std::scoped_lock lock(shelf_->mutex);
  int64_t total_bytes = 0;
  for (const auto& entry : shelf_->copies) {
    if (const auto copy = entry.second.lock()) total_bytes += copy->contents.size_bytes();
  }
  return total_bytes;
}

}  // namespace regio
