#include "tests/engine/trial.hpp"
#include "tests/support/catch.hpp"

using namespace regio;
using namespace regio::test;

namespace {

/// Two layers whose plans fold, lay out and pack their weights, all of which have the given type.
struct TwoLayers {
  explicit TwoLayers(DType type) {
    Trial random;
    const double range = is_float(type) ? 1 : 100;
    for (const Shape& shape : {Shape{200, 160}, Shape{160, 160}, Shape{200}})
      weights.push_back(random.random_tensor(shape, -range, range).cast(type));
  }

  Value weight(Builder& builder, size_t number) const {
    const Tensor& stored = weights[number];
    if (is_float(stored.dtype())) return cast(builder.constant(stored, "w"), DType::Float32);
    return builder.encoded({stored, Tensor::of<float>({}, {0.01F}), {}, stored.size(), 1, stored.size()}, "w");
  }

  Executable plan(int64_t rows, const WeightStore& store, Backend& backend) const {
    Builder builder(backend);
    const Value x = builder.input("x", DType::Float32, {rows, 200});
    const Value hidden = relu(matmul(x + 2 * weight(builder, 2), weight(builder, 0)));
    Executable executable(builder, {matmul(hidden, weight(builder, 1) * 0.5)}, {}, {.weights = store});
    executable.run(std::vector{Tensor(DType::Float32, {rows, 200})});
    return executable;
  }

  std::vector<Tensor> weights;
};

}  // namespace

TEST_CASE("A second and a twentieth input shape add no copy of any weight", "[weights]") {
  const TwoLayers model(GENERATE(DType::Float32, DType::Float16, DType::Int8));
  for (const std::string& instruction_set : cpu_instruction_sets()) {
    const WeightStore store;
    std::vector<Executable> plans;
    plans.push_back(model.plan(1, store, backend_with(1, instruction_set)));
    const int64_t first_bytes = store.size_bytes();
    CHECK(first_bytes >= model.weights[0].size_bytes() + model.weights[1].size_bytes());
    CHECK(first_bytes <= (200 + 160 + 2) * 192 * int64_t{sizeof(float)});
    for (int64_t rows = 2; rows <= 20; ++rows) {
      plans.push_back(model.plan(rows, store, backend_with(1 + static_cast<int>(rows % 2), instruction_set)));
      CHECK(store.size_bytes() == first_bytes);
    }
    plans.clear();
    CHECK(store.size_bytes() == 0);
  }
}

TEST_CASE("A low-memory store copies no large weight", "[weights]") {
  const WeightStore store;
  const Executable plan = TwoLayers(DType::Float32).plan(9, store.low_memory(), backend_with(1));
  CHECK(store.size_bytes() == 200 * sizeof(float));
}

TEST_CASE("The store makes each derivation of each source once", "[weights]") {
  std::vector<const std::byte*> released;
  const WeightStore store([&](const Tensor& source) { released.push_back(source.data()); });
  const Tensor first(DType::Float16, {500});
  const Tensor second(DType::Float16, {500});
  int made = 0;
  const auto borrow_as = [&](const Tensor& source, DType type) {
    return store.borrow(*derived_weight({stored_weight(source)}, to_string(type), [&](const WeightStore&) {
      ++made;
      return source.cast(type);
    }));
  };
  const Tensor held[] = {borrow_as(first, DType::Float32), borrow_as(first, DType::Float32),
                         borrow_as(first, DType::Float64), borrow_as(second, DType::Float32)};
  CHECK(made == 3);
  CHECK(held[0].data() == held[1].data());
  CHECK(store.size_bytes() == 500 * (4 + 8 + 4));
  CHECK(released == std::vector<const std::byte*>{first.data(), first.data(), second.data()});
}
