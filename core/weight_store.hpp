// The one owner of every copy that is made of a model's weights.
#pragma once

#include <functional>
#include <optional>

#include "core/encoding.hpp"

namespace regio {

class WeightStore;

/// A constant, known by the tensors that it comes from and by what is done to them. It holds no copy of its own.
struct Weight {
  using Derive = std::function<Tensor(const WeightStore&)>;

  std::string key;  ///< While the sources live, equal keys mean equal contents.
  std::vector<Tensor> sources;
  Derive derive;                     ///< Makes the contents. Empty where they are the one source.
  std::optional<Encoding> encoding;  ///< What a reader may decode for itself, so that the contents are never made.
};
using SharedWeight = std::shared_ptr<const Weight>;

/// The tensor as it is. It must never change.
SharedWeight stored_weight(const Tensor& tensor);
/// The float32 numbers of an encoding.
SharedWeight encoded_weight(Encoding encoding);
/// What `derive` makes of other weights. `derivation` must name all else that the result depends on.
SharedWeight derived_weight(const std::vector<SharedWeight>& operands, const std::string& derivation,
                            Weight::Derive derive);

/// A handle on the derived weights of one model: widened, folded, laid out, transformed or packed. All its plans, on
/// any thread, borrow from it. Each copy is made once, and lives for as long as somebody has borrowed it.
class WeightStore {
 public:
  /// `release_pages` hears of each source that has been read for a copy.
  explicit WeightStore(std::function<void(const Tensor&)> release_pages);
  WeightStore() : WeightStore(nullptr) {}

  /// The same store for a borrower on a memory budget, who reads large weights where they lie.
  WeightStore low_memory() const;
  bool is_low_memory() const { return low_memory_; }
  /// Whether to make a copy of this size that only saves time.
  bool affords(int64_t size_bytes) const { return !low_memory_ || size_bytes <= kSmallCopyBytes; }

  Tensor borrow(const Weight& weight) const;
  /// Of all the copies that live.
  int64_t size_bytes() const;

  static constexpr int64_t kSmallCopyBytes = 64 << 10;

 private:
  struct Shelf;
  std::shared_ptr<Shelf> shelf_;
  bool low_memory_ = false;
};

}  // namespace regio
