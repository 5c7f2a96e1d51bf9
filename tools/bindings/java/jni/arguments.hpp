// Java's objects as the structs of the C API. Each class keeps what its struct points to.
#pragma once

#include <list>
#include <optional>

#include "bridge.hpp"

namespace regio::java {

constexpr const char* kStrings = "[Ljava/lang/String;";

/// A handle as Java holds it. It turns into whichever pointer a function takes.
struct Pointer {
  template <class Handle>
  operator Handle*() const {
    return reinterpret_cast<Handle*>(address);  // NOLINT(performance-no-int-to-ptr)
  }
  jlong address;
};

/// Copies that stay where they are.
class Storage {
 public:
  const char* keep(std::string text) { return texts_.emplace_back(std::move(text)).c_str(); }
  std::span<const char* const> keep(const std::vector<std::string>& texts);
  std::span<const double> keep(std::vector<double> numbers) { return numbers_.emplace_back(std::move(numbers)); }
  std::span<const int64_t> keep(std::vector<int64_t> integers) { return integers_.emplace_back(std::move(integers)); }

 private:
  std::list<std::string> texts_;
  std::list<std::vector<const char*>> lists_;
  std::list<std::vector<double>> numbers_;
  std::list<std::vector<int64_t>> integers_;
};

/// It points into the tensor's buffer, which the caller must keep from the garbage collector.
regio_tensor tensor_of(jobject tensor, Storage& storage);
/// Likewise.
regio_pixels pixels_of(jobject pixels);

/// Each two texts as a struct, such as a key and its value.
template <class Pair>
std::vector<Pair> pairs_of(std::span<const char* const> texts) {
  std::vector<Pair> pairs;
  for (size_t k = 0; k + 1 < texts.size(); k += 2) pairs.push_back({texts[k], texts[k + 1]});
  return pairs;
}

class BatchView : public regio_examples {
 public:
  explicit BatchView(jobject batch);
  BatchView(const BatchView&) = delete;
  BatchView& operator=(const BatchView&) = delete;

 private:
  Storage storage_;
  std::vector<regio_tensor> tensors_;
};

class DatasetView {
 public:
  /// `data` may be null, and then `get` is. Examples must be held by Examples.using.
  explicit DatasetView(jobject data);
  DatasetView(const DatasetView&) = delete;
  DatasetView& operator=(const DatasetView&) = delete;

  const regio_dataset* get() const { return viewed_; }

 private:
  static regio_status read(void* user, int64_t row, uint64_t seed, regio_examples* example, regio_error* error);

  jobject data_;
  const regio_dataset* viewed_ = nullptr;
  regio_dataset dataset_{sizeof(regio_dataset)};
  Storage storage_;
  std::vector<regio_entry> entries_;
  Ref last_batch_;
  std::optional<BatchView> last_view_;
};

}  // namespace regio::java
