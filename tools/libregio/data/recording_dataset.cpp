// Class folders of recordings, as of a sensor: a table or an array for each example.
#include <algorithm>
#include <numeric>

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

class RecordingDataset : public SequenceDataset {
 public:
  RecordingDataset(MediaFiles media, const SequenceInputs& inputs, const Shape& shape, const Request& request)
      : SequenceDataset(std::move(media), inputs, time_axis_of(shape), shape[time_axis_of(shape)]),
        shape_(shape),
        steps_(request) {
    // A table is read as a data set of its own, whose examples are the steps.
    steps_.labelled = false;
    steps_.inputs = {{inputs.values.name, inputs.values.type, shape}};
    decode_sequences(request, [&](const std::string& path) {
      const std::shared_ptr<const File> file = File::open(path);
      return holds_arrays(*file) ? read_array(file) : read_table(file);
    });
  }

  Metadata metadata() const override { return record_; }

 private:
  Tensor read_array(const std::shared_ptr<const File>& file) const {
    const StoredArrays arrays = open_arrays(file, steps_.options);
    if (arrays.size() != 1) fail("it holds {} arrays, not one", arrays.size());
    const StoredArray& array = arrays.begin()->second;
    Shape expected = shape_;
    const size_t time = time_axis_of(shape_);
    if (array.shape().size() == expected.size()) expected[time] = std::max<int64_t>(array.shape()[time], 1);
    if (array.shape() != expected)
      fail("its shape is {}, but one example is {}", to_string(array.shape()), to_string(shape_));
    Tensor values = array.read_all();
    const DType type = steps_.inputs[0].type.value_or(DType::Float32);
    if (!is_float(type) && values.cast(type).to_vector<double>() != values.to_vector<double>()) {
      fail("its numbers do not fit the input's type {}", to_string(type));
    }
    return values;
  }

  Tensor read_table(const std::shared_ptr<const File>& file) {
    if (time_axis_of(shape_) != 0)
      fail("its rows are steps, but the model takes the steps last. Save it as npy, transposed");
    const std::unique_ptr<Dataset> table = open_csv_dataset(file, steps_);
    // Later tables are matched to the first by the names of their columns.
    for (const auto& entry : table->metadata()) steps_.recorded.insert(*record_.insert(entry).first);
    std::vector<int64_t> rows(table->size());
    std::iota(rows.begin(), rows.end(), 0);
    const Tensor values = table->read(rows, std::nullopt).inputs.begin()->second;
    if (shape_.size() == 1 && values.size() != table->size())
      fail("it has several columns, but the model takes one. Leave the others out with data::Options::ignored");
    Shape shape = shape_;
    shape[0] = table->size();
    return values.reshaped(shape);
  }

  Shape shape_;
  Request steps_;
  Metadata record_{{kRecordingKey, "file"}};
};

}  // namespace

bool takes_recordings(const Request& request) { return request.recorded_value(kRecordingKey) == "file"; }

std::unique_ptr<Dataset> open_recording_dataset(MediaFiles media, const Request& request) {
  const SequenceInputs inputs(request);
  return std::make_unique<RecordingDataset>(std::move(media), inputs, recording_shape_of(inputs.values), request);
}

}  // namespace regio::data
