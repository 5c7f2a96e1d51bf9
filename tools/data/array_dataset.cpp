#include <algorithm>

#include "array_file.hpp"
#include "fail.hpp"
#include "sources.hpp"

namespace regio::data {
namespace {

class ArrayDataset : public Dataset {
 public:
  ArrayDataset(StoredArrays arrays, std::string path, const Request& request)
      : inputs_(std::move(arrays)), path_(std::move(path)) {
    const std::string label = request.options.label.empty() ? "labels" : request.options.label;
    for (const std::string& name : request.options.ignored) inputs_.erase(name);
    std::vector<std::string> names;
    for (const auto& [name, array] : inputs_) {
      if (array.shape().empty()) fail("array \"{}\" is a scalar, but needs one row for each example", name);
      if (names.empty()) size_ = array.shape()[0];
      if (array.shape()[0] != size_) {
        fail("\"{}\" has {} rows, but \"{}\" has {}", names[0], size_, name, array.shape()[0]);
      }
      names.push_back(name);
    }
    if (size_ == 0) fail("it is empty: it holds no examples");

    const auto labels = inputs_.find(label);
    if (request.labelled && labels == inputs_.end()) {
      fail("it has no array \"{}\", only {}. Save the labels beside the inputs, or name their array with --label",
           label, quoted_list(names));
    }
    if (request.labelled) labels_ = labels->second;
    const auto is_label = [&](const TensorSpec& input) { return input.name == label; };
    if (std::none_of(request.inputs.begin(), request.inputs.end(), is_label)) inputs_.erase(label);
  }

  int64_t size() const override { return size_; }

  Batch read(std::span<const int64_t> rows, std::optional<uint64_t> /*augmentation*/) override {
    Batch batch{{}, read_labels(rows)};
    for (const auto& [name, array] : inputs_) batch.inputs[name] = array.read_rows(rows);
    return batch;
  }

  Tensor read_labels(std::span<const int64_t> rows) override { return labels_ ? labels_->read_rows(rows) : Tensor(); }

  std::string describe(int64_t row) const override { return fmt::format("row {} of {}", row, path_); }

 private:
  StoredArrays inputs_;
  std::optional<StoredArray> labels_;
  std::string path_;
  int64_t size_ = 0;
};

}  // namespace

std::unique_ptr<Dataset> open_array_dataset(const std::shared_ptr<const File>& file, const Request& request) {
  StoredArrays arrays = open_arrays(file, request.options);
  return within(file->name(), [&] { return std::make_unique<ArrayDataset>(std::move(arrays), file->name(), request); });
}

}  // namespace regio::data
