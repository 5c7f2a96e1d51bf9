// Java's objects as the structs of the C API. Each class keeps what its struct points to.
#pragma once

#include <list>
#include <optional>

#include "bridge.hpp"

namespace regio::java {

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
regio_image_options image_options_of(jobject options, Storage& storage);
/// With callbacks to the listener of the current frame.
regio_train_options train_options_of(jobject options, Storage& storage);
/// Asks that listener. It also stops the engine while a Java exception is pending.
int ask_whether_cancelled(void* user);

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
  /// `data` may be null, and then `get` is.
  explicit DatasetView(jobject data);
  DatasetView(const DatasetView&) = delete;
  DatasetView& operator=(const DatasetView&) = delete;

  const regio_dataset* get() const { return data_ != nullptr ? &dataset_ : nullptr; }

 private:
  static regio_status read(void* user, int64_t row, uint64_t seed, regio_examples* example, regio_error* error);

  jobject data_;
  regio_dataset dataset_{sizeof(regio_dataset)};
  Storage storage_;
  std::vector<regio_entry> entries_;
  Ref last_batch_;
  std::optional<BatchView> last_view_;
};

}  // namespace regio::java
