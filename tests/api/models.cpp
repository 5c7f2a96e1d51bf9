#include "tests/api/models.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <random>
#include <sstream>

namespace regio::testing {
namespace {

std::string varint(uint64_t number) {
  std::string bytes;
  for (; number >= 128; number >>= 7) bytes += static_cast<char>(number | 128);
  return bytes + static_cast<char>(number);
}

std::string number_field(uint64_t field, int64_t number) { return varint(field << 3) + varint(number); }

std::string bytes_field(uint64_t field, const std::string& bytes) {
  return varint(field << 3 | 2) + varint(bytes.size()) + bytes;
}

std::string name_fields(uint64_t field, const std::string& names) {
  std::string fields;
  std::istringstream stream(names);
  for (std::string name; stream >> name;) fields += bytes_field(field, name);
  return fields;
}

std::string value_info(const std::string& name, const Shape& shape, DType type) {
  std::string dimensions;
  for (const int64_t extent : shape) {
    dimensions += bytes_field(1, extent < 0 ? bytes_field(2, "batch") : number_field(1, extent));
  }
  const std::string tensor_type = number_field(1, static_cast<int64_t>(type)) + bytes_field(2, dimensions);
  return bytes_field(1, name) + bytes_field(2, bytes_field(1, tensor_type));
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
  graph_ += bytes_field(11, value_info(name, shape, type));
  return *this;
}

OnnxBuilder& OnnxBuilder::output(const std::string& name, const Shape& shape, DType type) {
  graph_ += bytes_field(12, value_info(name, shape, type));
  return *this;
}

OnnxBuilder& OnnxBuilder::weight(const std::string& name, const Tensor& tensor) {
  std::string message;
  for (const int64_t extent : tensor.shape()) message += number_field(1, extent);
  message += number_field(2, static_cast<int64_t>(tensor.dtype())) + bytes_field(8, name) +
             bytes_field(9, std::string(reinterpret_cast<const char*>(tensor.data()), tensor.size_bytes()));
  graph_ += bytes_field(5, message);
  return *this;
}

OnnxBuilder& OnnxBuilder::node(const std::string& op, const std::string& inputs, const std::string& outputs,
                               const Integers& attributes) {
  std::string message =
      name_fields(1, inputs) + name_fields(2, outputs) + bytes_field(3, "to " + outputs) + bytes_field(4, op);
  for (const auto& [name, numbers] : attributes) {
    std::string attribute = bytes_field(1, name) + number_field(20, numbers.size() == 1 ? 2 : 7);
    for (const int64_t number : numbers) attribute += number_field(numbers.size() == 1 ? 3 : 8, number);
    message += bytes_field(5, attribute);
  }
  graph_ += bytes_field(1, message);
  return *this;
}

std::string OnnxBuilder::bytes() const {
  return number_field(1, 8) + bytes_field(7, bytes_field(2, "test") + graph_) + bytes_field(8, number_field(2, 17));
}

Model OnnxBuilder::model() const {
  const std::string file = bytes();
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

TrainOptions plain_sgd(double learning_rate) {
  return {.optimizer = Optimizer::Sgd, .learning_rate = learning_rate, .schedule = Schedule::Constant, .threads = 1};
}

TemporaryFolder::TemporaryFolder() {
  std::string pattern = std::filesystem::temp_directory_path() / "regio-test-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) throw std::runtime_error("cannot make " + pattern);
  path_ = pattern;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string file_contents(const std::string& path) {
  std::ostringstream contents;
  contents << std::ifstream(path, std::ios::binary).rdbuf();
  return contents.str();
}

}  // namespace regio::testing
