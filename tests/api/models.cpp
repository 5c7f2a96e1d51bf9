#include "tests/api/models.hpp"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <random>
#include <sstream>

#include "tests/support/onnx_bytes.hpp"

namespace regio::test {
namespace {

proto::Names words_of(const std::string& names) {
  std::istringstream stream(names);
  return {std::istream_iterator<std::string>(stream), {}};
}

}  // namespace

Tensor noise(const Shape& shape, uint32_t seed, float scale) {
  std::mt19937 bits(seed);
  Tensor tensor(DType::Float32, shape);
  for (float& value : tensor.values<float>()) value = (static_cast<float>(bits() >> 8) * 0x1p-23F - 1) * scale;
  return tensor;
}

double distance(const Tensor& a, const Tensor& b) {
  if (a.shape() != b.shape()) return INFINITY;
  const std::vector<double> left = a.to_vector<double>();
  const std::vector<double> right = b.to_vector<double>();
  double largest = 0;
  for (size_t i = 0; i < left.size(); ++i) {
    if (std::isnan(left[i] - right[i])) return INFINITY;
    largest = std::max(largest, std::abs(left[i] - right[i]));
  }
  return largest;
}

double distance(const Trainer& a, const Trainer& b) {
  double largest = 0;
  for (const std::string& name : a.weight_names())
    largest = std::max(largest, distance(a.weight(name), b.weight(name)));
  return largest;
}

OnnxBuilder& OnnxBuilder::input(const std::string& name, const Shape& shape, DType type) {
  graph_ += proto::input(name, shape, static_cast<int>(type));
  return *this;
}

OnnxBuilder& OnnxBuilder::output(const std::string& name, const Shape& shape, DType type) {
  graph_ += proto::output(name, shape, static_cast<int>(type));
  return *this;
}

OnnxBuilder& OnnxBuilder::weight(const std::string& name, const Tensor& tensor) {
  const std::string elements(reinterpret_cast<const char*>(tensor.data()), tensor.size_bytes());
  graph_ += proto::initializer(name, static_cast<int>(tensor.dtype()), tensor.shape(), proto::nested(9, elements));
  return *this;
}

OnnxBuilder& OnnxBuilder::node(const std::string& op, const std::string& inputs, const std::string& outputs,
                               const Integers& attributes) {
  std::string more = proto::nested(3, next_name_.empty() ? "to " + outputs : next_name_);
  next_name_.clear();
  for (const auto& [name, numbers] : attributes) {
    std::string value;
    for (const int64_t number : numbers) value += proto::number(numbers.size() == 1 ? 3 : 8, number);
    more += proto::attribute(name, numbers.size() == 1 ? 2 : 7, value);
  }
  const size_t dot = op.rfind('.');
  if (dot != std::string::npos) more += proto::nested(7, op.substr(0, dot));
  graph_ += proto::node(op.substr(dot + 1), words_of(inputs), words_of(outputs), more);
  return *this;
}

std::string OnnxBuilder::bytes() const {
  const bool is_fused = graph_.find("com.microsoft") != std::string::npos;
  return proto::model(graph_,
                      is_fused ? proto::nested(8, proto::nested(1, "com.microsoft") + proto::number(2, 1)) : "") +
         metadata_;
}

OnnxBuilder& OnnxBuilder::named(const std::string& name) {
  next_name_ = name;
  return *this;
}

OnnxBuilder& OnnxBuilder::constant(const std::string& name, const Tensor& tensor) {
  const std::string elements(reinterpret_cast<const char*>(tensor.data()), tensor.size_bytes());
  const std::string value =
      proto::tensor("", static_cast<int>(tensor.dtype()), tensor.shape(), proto::nested(9, elements));
  graph_ += proto::node("Constant", {}, {name}, proto::attribute("value", 4, proto::nested(5, value)));
  return *this;
}

OnnxBuilder& OnnxBuilder::branch(const std::string& condition, const std::string& output, const OnnxBuilder& yes,
                                 const OnnxBuilder& no) {
  graph_ += proto::node("If", {condition}, {output},
                        proto::attribute("then_branch", 5, proto::nested(6, yes.graph_)) +
                            proto::attribute("else_branch", 5, proto::nested(6, no.graph_)));
  return *this;
}

OnnxBuilder& OnnxBuilder::metadata(const std::string& key, const std::string& value) {
  metadata_ += proto::entry(14, key, value);
  return *this;
}

Model OnnxBuilder::model() const {
  const std::string file = bytes();
  keep_as_seed(file, ".onnx");
  return Model::from_bytes(std::as_bytes(std::span(file)));
}

OnnxBuilder perceptron(int64_t batch, const std::string& activation) {
  OnnxBuilder builder;
  builder.input("x", {batch, 6}).output("y", {batch, 3});
  builder.weight("w1", noise({8, 6}, 2, 0.5)).weight("b1", noise({8}, 3, 0.1));
  builder.weight("w2", noise({8, 3}, 4, 0.5)).weight("b2", noise({3}, 5, 0.1));
  builder.node("Gemm", "x w1 b1", "h", {{"transB", {1}}}).node("Tanh", "h", "t").node("MatMul", "t w2", "p");
  builder.node("Add", "p b2", activation.empty() ? "y" : "scores");
  if (!activation.empty()) builder.node(activation, "scores", "y");
  return builder;
}

Batch separable_examples(int64_t count, int64_t classes, uint32_t seed) {
  Batch batch{{{"x", noise({count, 6}, seed)}}, Tensor(DType::Int64, {count})};
  for (int64_t row = 0; row < count; ++row) {
    const auto features = batch.inputs["x"].values<float>().subspan(row * 6, classes);
    batch.labels.values<int64_t>()[row] = std::ranges::max_element(features) - features.begin();
  }
  return batch;
}

OnnxBuilder convolutional(int64_t side, int64_t channels) {
  OnnxBuilder builder;
  builder.input("x", {-1, 2, side, side}).output("y", {-1, 3});
  builder.weight("c1", noise({channels, 2, 3, 3}, 6, 0.4)).weight("c1_bias", noise({channels}, 7, 0.1));
  builder.weight("c2", noise({channels, 1, 3, 3}, 8, 0.4));
  builder.weight("head", noise({3, channels}, 9, 0.5)).weight("head_bias", noise({3}, 10, 0.1));
  builder.node("Conv", "x c1 c1_bias", "a", {{"pads", {1, 1, 1, 1}}}).node("Tanh", "a", "b");
  builder.node("Conv", "b c2", "c", {{"group", {channels}}, {"strides", {2, 2}}}).node("Relu", "c", "d");
  builder.node("GlobalAveragePool", "d", "e").node("Flatten", "e", "f");
  builder.node("Gemm", "f head head_bias", "y", {{"transB", {1}}});
  return builder;
}

Batch image_examples(int64_t count, int64_t side) {
  return {{{"x", noise({count, 2, side, side}, 11)}}, separable_examples(count).labels};
}

FitResult fit_for(Trainer& trainer, Dataset& data, int64_t steps) {
  return trainer.fit(data, nullptr,
                     {.on_step = [&](const StepReport&) { --steps; }, .cancelled = [&] { return steps <= 0; }});
}

TrainOptions plain_sgd(double learning_rate) {
  return {.optimizer = Optimizer::Sgd, .learning_rate = learning_rate, .schedule = Schedule::Constant, .threads = 1};
}

}  // namespace regio::test
