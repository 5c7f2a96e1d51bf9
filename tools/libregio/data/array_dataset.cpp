#include <algorithm>

#include "array_file.hpp"
#include "fail.hpp"
#include "sequence_dataset.hpp"

namespace regio::data {
namespace {

/// The first axis after the batch that the model leaves open; 0 if there is none.
size_t open_axis_of(const TensorSpec& port) {
  const Shape shape = port.shape.value_or(Shape{-1, -1});
  const auto open = shape.empty() ? shape.end() : std::find(shape.begin() + 1, shape.end(), -1);
  return open == shape.end() ? 0 : open - shape.begin();
}

/// Arrays of sequences that were padded to one length. A batch keeps only as many steps as it needs.
class PaddedSequences {
 public:
  PaddedSequences() = default;
  PaddedSequences(const StoredArrays& inputs, const Tensor& lengths, const Request& request) {
    for (const TensorSpec& port : request.inputs) {
      const auto array = inputs.size() == 1 ? inputs.begin() : inputs.find(port.name);
      const size_t axis = open_axis_of(port);
      if (axis == 0 || array == inputs.end() || axis >= array->second.shape().size()) continue;
      if (time_axes_.empty()) width_ = array->second.shape()[axis];
      if (array->second.shape()[axis] == width_) time_axes_[array->first] = axis;
    }
    if (time_axes_.empty()) fail("the model fixes the length of its inputs, so leave data::Options::lengths out");
    if (lengths.rank() != 1 || is_float(lengths.dtype())) fail("the lengths must be one integer for each example");
    lengths_ = lengths.to_vector<int64_t>();
    for (size_t row = 0; row < lengths_.size(); ++row) {
      if (lengths_[row] < 1 || lengths_[row] > width_)
        fail("row {}: its length {} is outside 1 to {}", row, lengths_[row], width_);
    }
    for (const auto& entry : inputs) {
      const bool is_input = std::ranges::count(request.inputs, entry.first, &TensorSpec::name) > 0;
      if (!is_input && !time_axes_.contains(entry.first)) loss_arrays_.push_back(entry.first);
    }
    for (const TensorSpec& output : request.outputs) {
      if (label_time_axis_ == 0) label_time_axis_ = open_axis_of(output);
    }
  }

  int64_t length(int64_t row) const { return lengths_.empty() ? 0 : lengths_.at(row); }

  void shorten(Batch& batch, std::span<const int64_t> rows, bool pads) const {
    if (lengths_.empty()) return;
    int64_t longest = 0;
    for (const int64_t row : rows) longest = std::max(longest, length(row));
    const int64_t steps = pads ? std::min(length_bucket(longest), width_) : longest;
    for (const auto& [name, axis] : time_axes_) batch.inputs[name] = with_extent(batch.inputs[name], axis, steps);
    const auto shorten_labels = [&](Tensor& labels) {
      if (label_time_axis_ == 0 || labels.rank() < 2) return;
      // Class numbers lack the output's axis of classes, which may come before that of time.
      const size_t axis = std::min<size_t>(label_time_axis_, labels.rank() - 1);
      if (labels.shape()[axis] == width_) labels = with_extent(labels, axis, steps);
    };
    shorten_labels(batch.labels);
    for (const std::string& name : loss_arrays_) shorten_labels(batch.inputs[name]);
  }

 private:
  std::vector<int64_t> lengths_;
  std::map<std::string, size_t> time_axes_;
  std::vector<std::string> loss_arrays_;  ///< They may be the labels of other terms.
  size_t label_time_axis_ = 0;
  int64_t width_ = 0;
};

class ArrayDataset : public Dataset {
 public:
  ArrayDataset(StoredArrays arrays, std::string path, const Request& request)
      : inputs_(std::move(arrays)), path_(std::move(path)) {
    const std::string label = request.options.label.empty() ? "labels" : request.options.label;
    for (const std::string& name : request.options.ignored) inputs_.erase(name);
    std::vector<std::string> names;
    for (const auto& [name, array] : inputs_) names.push_back(name);
    const auto labels = inputs_.find(label);
    const bool may_lack_labels = request.options.labels_optional && request.options.label.empty();
    if (request.labelled && labels == inputs_.end() && !may_lack_labels) {
      fail(
          "it has no array \"{}\", only {}. Save the labels beside the inputs, or name their array with "
          "data::Options::label",
          label, quoted_list(names));
    }
    if (request.labelled && labels != inputs_.end()) labels_ = labels->second;
    const auto drop_unless_input = [&](const std::string& name) {
      const auto is_it = [&](const TensorSpec& input) { return input.name == name; };
      if (std::none_of(request.inputs.begin(), request.inputs.end(), is_it)) inputs_.erase(name);
    };
    drop_unless_input(label);
    find_examples(label, request.inputs);

    const std::string& lengths = request.options.lengths;
    if (lengths.empty()) return;
    if (!inputs_.contains(lengths)) fail("it has no array \"{}\" of lengths, only {}", lengths, quoted_list(names));
    const Tensor steps = inputs_.at(lengths).read_all();
    drop_unless_input(lengths);
    sequences_ = PaddedSequences(inputs_, steps, request);
  }

  int64_t size() const override { return size_; }

  Batch read(std::span<const int64_t> rows, std::optional<uint64_t> /*augmentation*/) override {
    return read_as(rows, true);
  }
  Batch read_unpadded(std::span<const int64_t> rows, std::optional<uint64_t> /*augmentation*/) override {
    return read_as(rows, false);
  }

  Tensor read_labels(std::span<const int64_t> rows) override { return labels_ ? labels_->read_rows(rows) : Tensor(); }
  int64_t length(int64_t row) const override { return sequences_.length(row); }

  std::string describe(int64_t row) const override { return fmt::format("row {} of {}", row, path_); }

 private:
  Batch read_as(std::span<const int64_t> rows, bool pads) const {
    Batch batch{{}, labels_ ? labels_->read_rows(rows) : Tensor()};
    for (const auto& [name, array] : inputs_) {
      const auto axis = batch_axes_.find(name);
      batch.inputs[name] = axis == batch_axes_.end() ? array.read_all() : array.read_rows(rows, axis->second);
    }
    sequences_.shorten(batch, rows, pads);
    return batch;
  }

  void find_examples(const std::string& label, const std::vector<TensorSpec>& specs) {
    if (labels_ && labels_->shape().empty())
      fail("array \"{}\" is a scalar, but needs one row for each example", label);
    if (labels_) count_examples(label, labels_->shape(), 0);
    for (const auto& [name, array] : inputs_) {
      const std::optional<int64_t> axis = batch_axis_of(specs, name, inputs_.size(), array.shape());
      if (!axis) continue;
      count_examples(name, array.shape(), *axis);
      batch_axes_[name] = *axis;
    }
    if (counted_by_.empty()) size_ = inputs_.empty() ? 0 : 1;
    if (size_ == 0) fail("it is empty: it holds no examples");
  }

  void count_examples(const std::string& name, const Shape& shape, int64_t axis) {
    if (counted_by_.empty()) {
      counted_by_ = "\"" + name + "\"";
      size_ = shape[axis];
    }
    if (shape[axis] == size_) return;
    fail("{} has {} rows, but \"{}\" has {}{}", counted_by_, size_, name, shape[axis],
         axis == 0 ? "" : fmt::format(" on axis {}, where the model takes its examples", axis));
  }

  StoredArrays inputs_;
  std::map<std::string, int64_t> batch_axes_;  ///< An array without one serves every example.
  std::string counted_by_;
  std::optional<StoredArray> labels_;
  PaddedSequences sequences_;
  std::string path_;
  int64_t size_ = 0;
};

}  // namespace

std::unique_ptr<Dataset> open_array_dataset(const std::shared_ptr<const File>& file, const Request& request) {
  StoredArrays arrays = open_arrays(file, request.options);
  return within(file->name(), [&] { return std::make_unique<ArrayDataset>(std::move(arrays), file->name(), request); });
}

}  // namespace regio::data
