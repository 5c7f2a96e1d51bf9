// Whatever a file gets wrong in a node, the rule must run or refuse it: no crash, and no internal error.
#include <random>

#include "core/text.hpp"
#include "tests/rules/gradient_cases.hpp"
#include "tests/support/catch.hpp"

namespace regio::test {
namespace {

class Damage {
 public:
  /// Changes one operand or attribute of one node, and says which.
  std::string operator()(Graph& graph, Tensors& inputs) {
    Node& node = graph.nodes[below(graph.nodes.size())];
    const size_t choice = below(node.inputs.size() + node.attributes.size());
    if (choice >= node.inputs.size()) {
      auto& [name, attribute] = *std::next(node.attributes.begin(), static_cast<int64_t>(choice - node.inputs.size()));
      return text("{} of {} = {}", name, node.op, change(attribute));
    }
    std::string& name = node.inputs[choice];
    Tensors& home = inputs.contains(name) ? inputs : graph.initializers;
    if (home.contains(name) && below(10) != 0) return text("input {} of {} = {}", choice, node.op, change(home[name]));
    name.clear();
    return text("input {} of {} is left out", choice, node.op);
  }

 private:
  size_t below(size_t count) { return random_() % count; }

  int64_t odd_number() {
    constexpr int64_t kNumbers[] = {0, 1, -1, 2, -2, 3, 7, -7, INT32_MAX, int64_t{1} << 40, INT64_MAX, INT64_MIN};
    return kNumbers[below(std::size(kNumbers))];
  }

  std::string change(Attribute& attribute) {
    auto* list = std::get_if<Integers>(&attribute);
    if (list == nullptr) return std::to_string(attribute.emplace<int64_t>(odd_number()));
    if (below(4) == 0) list->resize(below(6));
    if (!list->empty()) (*list)[below(list->size())] = odd_number();
    return to_string(*list);
  }

  std::string change(Tensor& tensor) {
    constexpr DType kTypes[] = {DType::Bool, DType::UInt8, DType::Int64, DType::Float32};
    const size_t kind = below(is_float(tensor.dtype()) ? 5 : 9);
    if (kind >= 4 && tensor.size() > 0) {
      Integers numbers = tensor.to_vector<int64_t>();
      numbers[below(numbers.size())] = odd_number();
      tensor = Tensor::of(tensor.shape(), numbers).cast(tensor.dtype());
      return to_string(numbers);
    }
    Shape shape = tensor.shape();
    if (kind == 1) shape.resize(below(6), 1);
    if (kind > 1 && !shape.empty()) shape[below(shape.size())] = static_cast<int64_t>(below(4));
    tensor = uniform(shape, 0, 3).cast(kind == 0 ? kTypes[below(4)] : tensor.dtype());
    return to_string(tensor.dtype()) + to_string(shape);
  }

  std::mt19937_64 random_{3};
};

TEST_CASE("A damaged node runs or is refused", "[rules][errors]") {
  constexpr int kTrials = 20;
  Damage damage;
  for (const GradientCase& one : gradient_cases()) {
    for (int trial = 0; trial < kTrials; ++trial) {
      Network network = parse_network(one.nodes, one.opset);
      Tensors inputs = one.inputs;
      const std::string what = damage(network.graph, inputs);
      INFO(one.nodes << "\n" << what);
      try {
        run(network, inputs, {.loop_iterations = 20, .tensor_bytes = 1 << 20});
      } catch (const Error& error) {
        INFO(error.what());
        CHECK(error.kind() != ErrorKind::Internal);
      }
    }
  }
}

}  // namespace
}  // namespace regio::test
