// Class folders of recordings, as of a sensor: a table or an array for each example.
#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

#include "array_file.hpp"
#include "fail.hpp"
#include "sequence_dataset.hpp"

namespace regio::data {
namespace {

constexpr const char* kRecordingKey = "regio.recording";

/// The input without its batch axis.
Shape recording_shape_of(const TensorSpec& input) {
  const Shape shape = input.shape.value_or(Shape());
  if (shape.size() < 2 || std::count(shape.begin() + 1, shape.end(), -1) > 1) {
    fail(
        "input \"{}\" is {}, but a file for each example needs a batch axis and at most one open axis after it. Save "
        "the "
        "examples as npz",
        input.name, to_string(input));
  }
  return {shape.begin() + 1, shape.end()};
}

/// The open axis, or else the first.
size_t time_axis_of(const Shape& shape) {
  const auto open = std::find(shape.begin(), shape.end(), -1);
  return open == shape.end() ? 0 : open - shape.begin();
}

/// Whether that axis is known to count steps, which may be padded or cut. Where all are fixed, the first may count
/// channels, as it does for a Conv1d, unless it is the longest or that of the mask.
bool has_time_axis(const Shape& shape, const SequenceInputs& inputs) {
  if (shape[time_axis_of(shape)] < 0 || (inputs.mask && inputs.mask->shape->back() == shape[0])) return true;
  return std::all_of(shape.begin() + 1, shape.end(), [&](int64_t extent) { return extent < shape[0]; });
}

class RecordingDataset : public SequenceDataset {
 public:
  RecordingDataset(MediaSource& source, const SequenceInputs& inputs, const Shape& shape, const Request& request)
      : SequenceDataset(request, inputs, time_axis_of(shape), shape[time_axis_of(shape)]),
        shape_(shape),
        has_time_axis_(has_time_axis(shape, inputs)),
        steps_(request) {
    // A table is read as a data set of its own, whose examples are the steps.
    steps_.labelled = false;
    steps_.options.on_progress = nullptr;
    steps_.inputs = {{inputs.values.name, inputs.values.type, Shape{-1, -1}}};
    decode_sequences(source, request, [&](const Media& recording) {
      const std::shared_ptr<const File> file = File::open(std::get<std::string>(recording));
      return holds_arrays(*file) ? read_array(file) : read_table(file);
    });
    if (shape.size() == 1 && shape[0] >= 0) require_no_other_vectors();
  }

  Metadata metadata() const override { return record_; }

 private:
  /// The first steps of a file that has this many: those that the model takes, and one more to show a cut.
  std::vector<int64_t> steps_to_read(int64_t count) const {
    const int64_t fixed = shape_[time_axis_of(shape_)];
    std::vector<int64_t> steps(fixed < 0 ? count : std::min(count, fixed + 1));
    std::iota(steps.begin(), steps.end(), 0);
    return steps;
  }

  void require_shape(const Shape& found) const {
    Shape expected = shape_;
    const size_t time = time_axis_of(shape_);
    if (has_time_axis_ && found.size() == expected.size()) expected[time] = std::max<int64_t>(found[time], 1);
    if (found != expected) fail("its shape is {}, but one example is {}", to_string(found), to_string(shape_));
  }

  /// A lone axis may hold features as well as steps. Files that all agree on another length were made for another
  /// model.
  void require_no_other_vectors() const {
    if (size() < 2 || lengths_.size() > 1 || *lengths_.begin() == shape_[0]) return;
    fail("{} and every other file hold {} numbers, but the model takes {}. If they are steps, pad or cut them to that",
         describe(0), *lengths_.begin(), shape_[0]);
  }

  Tensor read_array(const std::shared_ptr<const File>& file) {
    const StoredArrays arrays = open_arrays(file, steps_.options);
    if (arrays.size() != 1) fail("it holds {} arrays, not one", arrays.size());
    const StoredArray& array = arrays.begin()->second;
    require_shape(array.shape());
    const bool is_open = shape_[time_axis_of(shape_)] < 0;
    Tensor values = is_open ? array.read_all() : array.read_rows(steps_to_read(array.shape()[0]));
    const DType type = steps_.inputs[0].type.value_or(DType::Float32);
    if (!is_float(type) && values.cast(type).to_vector<double>() != values.to_vector<double>()) {
      fail("its numbers do not fit the input's type {}", to_string(type));
    }
    lengths_.insert(array.shape()[0]);
    return values;
  }

  Tensor read_table(const std::shared_ptr<const File>& file) {
    const std::unique_ptr<Dataset> table = open_csv_dataset(file, steps_);
    // Later tables are matched to the first by the names of their columns.
    for (const auto& entry : table->metadata()) steps_.recorded.insert(*record_.insert(entry).first);
    const std::vector<int64_t> rows = steps_to_read(table->size());
    const Tensor values = table->read(rows, std::nullopt).inputs.begin()->second;
    require_columns(values.shape()[1]);
    Shape shape = shape_;
    shape[0] = table->size();
    require_shape(shape);
    lengths_.insert(std::exchange(shape[0], std::ssize(rows)));
    return values.reshaped(shape);
  }

  void require_columns(int64_t columns) const {
    const size_t time = time_axis_of(shape_);
    const int64_t of_a_step = time == 0 ? element_count(Shape(shape_.begin() + 1, shape_.end())) : 0;
    if (columns == of_a_step) return;
    if (time != 0 || (shape_.size() == 2 && columns == shape_[0])) {
      fail("its rows are steps, but the model takes the steps last. Save it as npy, transposed");
    }
    const std::string as_example =
        shape_[0] < 0 ? "" : fmt::format(", or {} as a whole example", element_count(shape_));
    fail(
        "it has {} columns, but for an input of {} a row needs {} as a step{}. data::Options::ignored leaves a column "
        "out",
        columns, to_string(shape_), of_a_step, as_example);
  }

  Shape shape_;
  bool has_time_axis_;
  Request steps_;
  std::set<int64_t> lengths_;  ///< Of the files' first axes, before any cut.
  Metadata record_{{kRecordingKey, "file"}};
};

}  // namespace

bool takes_recordings(const Request& request) { return request.recorded_value(kRecordingKey) == "file"; }

std::unique_ptr<Dataset> open_recording_dataset(MediaFiles media, const Request& request) {
  const SequenceInputs inputs(request);
  FileSource source(std::move(media), request.options);
  return std::make_unique<RecordingDataset>(source, inputs, recording_shape_of(inputs.values), request);
}

}  // namespace regio::data
