// A custom operator: the local correlation of optical-flow networks.
#include <cmath>
#include <cstdio>
#include <regio/custom.hpp>

using namespace regio::custom;

Values correlation(const Node& node) {
  const Value a = node.input(0);
  const Value b = node.input(1);
  const int64_t reach = node.integer("reach", 4);
  const regio::Shape shape = a.shape();
  const Index n = loop(shape.at(0)), c = loop(shape.at(1)), y = loop(shape.at(2)), x = loop(shape.at(3));
  const Index dy = loop(2 * reach + 1), dx = loop(2 * reach + 1);
  const Index v = loop(y.extent() + 2 * reach), u = loop(x.extent() + 2 * reach);
  const Value wide = raster({n, c, v, u}, b.padded({n, c, v - reach, u - reach}));
  const Element moved = wide({n, c, y + dy, x + dx});
  return {sum({n, merge({dy, dx}), y, x}, {c}, a({n, c, y, x}), moved) / static_cast<double>(c.extent())};
}

int main() try {
  const std::vector inputs{regio::Tensor(regio::DType::Float32, {1, 3, 5, 6}),
                           regio::Tensor(regio::DType::Float32, {1, 3, 5, 6})};
  float angle = 0;
  for (const regio::Tensor& input : inputs) {
    for (float& element : input.values<float>()) element = std::sin(angle += 1);
  }
  const Attributes attributes{{"reach", int64_t{1}}};
  std::printf("shape %s\n", regio::to_string(run(correlation, inputs, attributes)[0].shape()).c_str());
  std::printf("the gradients hold to %.1e\n", check_gradients(correlation, inputs, attributes));
  // For a model with such nodes: with_operator(regio::Model::load(path), "example", "Correlation", correlation)
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
