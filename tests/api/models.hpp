// Small ONNX files and data for the tests of the public API.
#pragma once

#include "regio/regio.hpp"
#include "tests/support/folder.hpp"

namespace regio::test {

/// Seeded float32 numbers in [-scale, scale), the same on every platform.
Tensor noise(const Shape& shape, uint32_t seed, float scale = 1);
/// The largest difference between two elements; infinity if the shapes differ or one is NaN.
double distance(const Tensor& a, const Tensor& b);
/// The same over all trained weights.
double distance(const Trainer& a, const Trainer& b);

/// A model of plain nodes. An extent of -1 is dynamic.
class OnnxBuilder {
 public:
  /// By name. A list of one stands for a single integer.
  using Integers = std::map<std::string, std::vector<int64_t>>;

  OnnxBuilder& input(const std::string& name, const Shape& shape, DType type = DType::Float32);
  OnnxBuilder& output(const std::string& name, const Shape& shape, DType type = DType::Float32);
  OnnxBuilder& weight(const std::string& name, const Tensor& tensor);
  /// Inputs and outputs are separated by spaces. An operator may have a domain, as in "com.microsoft.Gelu".
  OnnxBuilder& node(const std::string& op, const std::string& inputs, const std::string& outputs,
                    const Integers& attributes = {});
  /// Names the next node.
  OnnxBuilder& named(const std::string& name);
  OnnxBuilder& constant(const std::string& name, const Tensor& tensor);
  /// An If node.
  OnnxBuilder& branch(const std::string& condition, const std::string& output, const OnnxBuilder& yes,
                      const OnnxBuilder& no);
  OnnxBuilder& metadata(const std::string& key, const std::string& value);

  std::string bytes() const;
  Model model() const;

 private:
  std::string graph_;
  std::string next_name_;
  std::string metadata_;
};

/// x [batch, 6] -> Gemm (w1, b1) -> Tanh -> MatMul (w2) + b2 -> y [batch, 3], then `activation` if there is one.
OnnxBuilder perceptron(int64_t batch = -1, const std::string& activation = "");
/// Examples for it, whose class is the largest of the first `classes` features.
Batch separable_examples(int64_t count, int64_t classes = 3, uint32_t seed = 1);
/// x [batch, 2, side, side] -> two convolutions of `channels` -> mean -> Gemm (head, head_bias) -> y [batch, 3].
OnnxBuilder convolutional(int64_t side, int64_t channels);
Batch image_examples(int64_t count, int64_t side);

/// Fits until `steps` more steps are done, then asks to stop.
FitResult fit_for(Trainer& trainer, Dataset& data, int64_t steps);
/// Plain SGD at a constant rate.
TrainOptions plain_sgd(double learning_rate = 0.1);

}  // namespace regio::test
