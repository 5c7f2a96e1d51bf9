// Loading, lowering and running a model, forward and backward, and preparing it for training.
#include <algorithm>

#include "harness.hpp"
#include "regio/regio.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
  using namespace regio;
  using namespace regio::test;
  succeeds([&] {
    const Limits limits{.nodes = 300, .loop_iterations = 20, .tensor_bytes = 1 << 16};
    const Model model = Model::from_bytes(std::as_bytes(std::span(bytes, size)), {"", limits});
    Tensors inputs;
    for (const TensorSpec& input : model.inputs()) {
      Shape shape = input.shape.value_or(Shape{2, 3});
      for (int64_t& extent : shape) extent = extent < 0 ? 2 : extent;
      if (element_count(shape) > 4096) return;
      std::vector<int> values(element_count(shape));
      for (size_t k = 0; k < values.size(); ++k) values[k] = static_cast<int>(k % 3);
      inputs[input.name] = Tensor::of(shape, values).cast(input.type.value_or(DType::Float32));
    }
    // The size picks the options, so that a change to the file also tries others.
    const TrainOptions options{
        .lora = {.rank = size % 8 == 1 ? 2 : 0}, .head_classes = size % 8 == 2 ? 3 : 0, .threads = 1};
    if (size % 8 < 3 && !inputs.empty()) succeeds([&] { inspect(model, options, {.inputs = inputs}); });
    Runner runner(model, {.threads = 1});
    Tensors outputs = runner.run(inputs);
    std::erase_if(outputs, [](const auto& output) { return !is_float(output.second.dtype()); });
    const auto is_float_weight = [&](const std::string& name) { return is_float(model.weight(name).dtype()); };
    runner.gradients(inputs, outputs, std::ranges::any_of(model.weight_names(), is_float_weight) ? "." : "");
  });
  return 0;
}
