#include "regio/callback_dataset.hpp"

#include <set>

#include "core/parts.hpp"
#include "schema/tensor_stream.hpp"
#include "tools/libregio/images/image_recipe.hpp"
#include "tools/libregio/session/feeds.hpp"

namespace regio {
namespace {

class CallbackDataset : public Dataset {
 public:
  CallbackDataset(const Model& model, ExampleCallback given) : inputs_(model.inputs()), given_(std::move(given)) {}

  int64_t size() const override { return given_.size; }
  bool augments() const override { return given_.augments; }
  std::vector<std::string> class_names() const override { return given_.class_names; }
  Metadata metadata() const override { return given_.metadata; }

  Batch read(std::span<const int64_t> rows, std::optional<uint64_t> augmentation) override {
    Batch batch;
    for (int64_t place = 0; place < std::ssize(rows); ++place) {
      const int64_t row = rows[place];
      const Batch example = given_.read(row, augmentation && given_.augments ? example_seed(*augmentation, row) : 0);
      try {
        stack(example, place, std::ssize(rows), batch);
      } catch (const Error& failure) {
        fail(failure.kind(), "row {}: {}", row, failure.what());
      }
    }
    return batch;
  }

 private:
  /// Copies `example` into `batch`, as the one at `place` among `count`.
  void stack(const Batch& example, int64_t place, int64_t count, Batch& batch) const {
    if (place > 0 && (example.inputs.size() != batch.inputs.size() || lacks_labels(example) != lacks_labels(batch))) {
      fail("it has other tensors than the rest of its batch");
    }
    for (const auto& [name, tensor] : example.inputs) {
      if (place > 0 && !batch.inputs.contains(name)) fail("the rest of its batch has no tensor \"{}\"", name);
      const std::optional<int64_t> axis = batch_axis_of(inputs_, name, example.inputs.size(), tensor.shape());
      Tensor& all = batch.inputs[name];
      if (axis) {
        stack(tensor, text("tensor \"{}\"", name), *axis, place, count, all);
      } else if (place == 0) {
        all = tensor.clone();
      } else if (tensor.shape() != all.shape() || bytes_of(tensor) != bytes_of(all)) {
        fail("input \"{}\" has no batch axis, so it must be the same for every example", name);
      }
    }
    if (lacks_labels(example)) return;
    const Tensor& labels = example.labels;
    stack(labels.rank() == 0 ? labels.reshaped({1}) : labels, "the tensor of labels", 0, place, count, batch.labels);
  }

  static void stack(const Tensor& one, const std::string& what, int64_t axis, int64_t place, int64_t count,
                    Tensor& all) {
    const Shape& shape = one.shape();
    if (shape[axis] != 1) fail("{} has shape {}, but its axis {} must count one example", what, to_string(shape), axis);
    if (place == 0) all = Tensor(one.dtype(), with_extent(shape, axis, count));
    if (all.dtype() != one.dtype() || all.shape() != with_extent(shape, axis, count)) {
      fail("{} is {} {}, unlike that of the first row of its batch", what, to_string(one.dtype()), to_string(shape));
    }
    const int64_t blocks = element_count({shape.begin(), shape.begin() + axis});
    for (int64_t block = 0; block < blocks; ++block) {
      const int64_t block_bytes = one.size_bytes() / blocks;
      std::copy_n(one.data() + block * block_bytes, block_bytes, all.data() + (block * count + place) * block_bytes);
    }
  }

  std::vector<TensorSpec> inputs_;
  ExampleCallback given_;
};

}  // namespace

std::unique_ptr<Dataset> callback_dataset(const Model& model, ExampleCallback examples) {
  require_built<kDatasetsPart>();
  if (!examples.read) fail("the dataset has no function that reads an example");
  if (examples.size < 0) fail("the dataset's size is {}", examples.size);
  std::set<std::string> seen;
  for (const std::string& name : examples.class_names) {
    if (!seen.insert(name).second) fail("the dataset has two classes called \"{}\"", name);
  }
  return std::make_unique<CallbackDataset>(model, std::move(examples));
}

}  // namespace regio
