// Graphs that are legal but extreme: endless, long, deep, or doing nothing.
#include <pthread.h>

#include <cmath>

#include "tests/api/allocations.hpp"
#include "tests/api/models.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/onnx_bytes.hpp"

namespace regio::test {
namespace {

using proto::Bytes;

constexpr int kBool = 9;

Model model_from(const Bytes& graph, const Bytes& functions = "", const Limits& limits = {}) {
  const Bytes bytes = proto::model(graph, functions);
  keep_as_seed(bytes, ".onnx");
  return Model::from_bytes(std::as_bytes(std::span(bytes)), {"", limits});
}

Bytes subgraph(const Bytes& name, const Bytes& graph) { return proto::attribute(name, 5, proto::nested(6, graph)); }

/// Reads x [N, 2] and gives y; h is x times the weight w, and "yes" is true.
Bytes linear_frame() {
  return proto::input("x", {-1, 2}) + proto::output("y", {-1, 2}) + proto::weight("w", {2, 2}, {1, 2, 3, 4}) +
         proto::initializer("yes", kBool, {}, proto::nested(9, "\1")) + proto::node("MatMul", {"x", "w"}, {"h"});
}

#ifdef REGIO_SANITIZED
constexpr size_t kStackBytes = 8 << 20;  // sanitizers pad every frame
#else
constexpr size_t kStackBytes = 512 << 10;
#endif

/// Runs `work` on a stack as small as that of an app's worker thread.
void on_small_stack(const std::function<void()>& work) {
  struct Job {
    const std::function<void()>& work;
    std::exception_ptr failure;
  } job{work};
  const auto start = [](void* given) -> void* {
    try {
      static_cast<Job*>(given)->work();
    } catch (...) {
      static_cast<Job*>(given)->failure = std::current_exception();
    }
    return nullptr;
  };
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kStackBytes);
  pthread_t thread;
  REQUIRE(pthread_create(&thread, &attributes, start, &job) == 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
  if (job.failure) std::rethrow_exception(job.failure);
}

ErrorKind failure_of(const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    return error.kind();
  }
  throw std::logic_error("it did not fail");
}

const Tensors& unit_row() {
  static const Tensors row{{"x", Tensor::of<float>({1, 2}, {1, 0})}};
  return row;
}

// Its random numbers have it unrolled.
TEST_CASE("An endless loop can be cancelled in every call, and otherwise ends at the limit", "[api][graphs]") {
  const Bytes body = proto::input("i", {}, proto::kInt64) + proto::input("go", {}, kBool) + proto::input("s", {-1, 2}) +
                     proto::node("RandomNormalLike", {"s"}, {"t"}) + proto::output("go", {}) +
                     proto::output("t", {-1, 2});
  const Model model = model_from(linear_frame() + proto::node("Loop", {"", "yes", "h"}, {"y"}, subgraph("body", body)),
                                 "", {.loop_iterations = 200});
  int asked = 0;
  const CancelCheck soon = [&] { return ++asked % 50 == 0; };
  const Tensors& x = unit_row();
  const Batch batch{x, Tensor::of<int64_t>({1}, {0})};
  TensorDataset data(batch);
  Runner runner(model, {.threads = 1});
  Trainer trainer(model, {.threads = 1});
  const std::function<void()> calls[] = {
      [&] { runner.run(x, soon); },
      [&] { runner.output_specs(x, soon); },
      [&] {
        runner.run_into(x, {{"y", noise({1, 2}, 1)}}, soon);
      },
      [&] { runner.gradients(x, x, "", soon); },
      [&] { trainer.run(x, soon); },
      [&] { trainer.step(batch, soon); },
      [&] { trainer.step(x, x, soon); },
      [&] { trainer.evaluate(data, soon); },
      [&] { evaluate(model, data, {}, soon); },
  };
  for (const auto& call : calls) CHECK(failure_of(call) == ErrorKind::Cancelled);
  CHECK(trainer.fit(data, nullptr, {.cancelled = soon}).end == FitEnd::Cancelled);
  CHECK_THROWS_WITH(runner.run(x), mentions("limit of 200 iterations"));
  CHECK(asked == 500);
}

TEST_CASE("A chain of 100,000 nodes trains on a small stack, with work in proportion", "[api][graphs][large]") {
  const auto allocations_for = [](int length) {
    Bytes graph = linear_frame();
    for (int k = 0; k < length; ++k) {
      graph += proto::node("Neg", {k == 0 ? "h" : std::to_string(k)}, {k + 1 == length ? "y" : std::to_string(k + 1)});
    }
    const int64_t before = total_allocations();
    Tensor tuned;
    on_small_stack([&] {
      Trainer trainer(model_from(graph), plain_sgd(1));
      trainer.step(unit_row(), unit_row());
      tuned = trainer.weight("w");
    });
    CHECK(tuned.to_vector<float>() == std::vector<float>{0, 2, 3, 4});
    return total_allocations() - before;
  };
  CHECK(allocations_for(100'000) < 12 * allocations_for(10'000));
}

TEST_CASE("Calls and subgraphs nest down to the default limits on a small stack", "[api][graphs]") {
  const auto call = [](int number, const Bytes& in, int field) {
    return proto::node("F" + std::to_string(number), {in}, {"y"}, proto::nested(7, "local"), field);
  };
  const auto nest = [&](int calls, int branches) {
    Bytes name = "n0";
    Bytes innermost = proto::node("Neg", {"p"}, {name});
    for (int depth = 1; depth <= branches; ++depth) {
      const Bytes branch = subgraph("then_branch", innermost + proto::output(name, {-1, 2}));
      name = depth == branches ? "y" : "n" + std::to_string(depth);
      innermost = proto::node("If", {"true"}, {name}, branch, depth == branches ? 7 : 1);
    }
    const Bytes truth = proto::attribute("value_int", 2, proto::number(3, 1));
    Bytes functions;
    for (int number = 1; number <= calls; ++number) {
      const Bytes nodes =
          number < calls ? call(number + 1, "p", 7) : proto::node("Constant", {}, {"true"}, truth, 7) + innermost;
      functions += proto::nested(25, proto::nested(1, "F" + std::to_string(number)) + proto::nested(4, "p") +
                                         proto::nested(5, "y") + proto::nested(10, "local") + nodes);
    }
    Tensor tuned;
    on_small_stack([&] {
      Trainer trainer(model_from(linear_frame() + call(1, "h", 1), functions), plain_sgd(1));
      trainer.step(unit_row(), unit_row());
      tuned = trainer.weight("w");
    });
    return tuned.to_vector<float>();
  };
  CHECK(nest(100, 32) == std::vector<float>{2, 2, 3, 4});
  CHECK_THROWS_WITH(nest(101, 32), mentions("calls nest deeper than the limit of 100"));
  CHECK_THROWS_WITH(nest(100, 33), mentions("nest deeper than the limit of 32"));
}

TEST_CASE("A subgraph that reuses a name does not lead the search for the head in circles", "[api][graphs]") {
  const Bytes branch = proto::node("Identity", {"y"}, {"h"}) + proto::output("h", {-1, 2});
  const Model model = model_from(linear_frame() + proto::node("Identity", {"h"}, {"y"}) +
                                 proto::node("If", {"yes"}, {"unused"}, subgraph("then_branch", branch)));
  CHECK(Trainer(model, {.head_classes = 5}).run(unit_row()).at("y").shape() == Shape{1, 5});
}

TEST_CASE("Empty tensors, scalars, NaN and an input that is an output pass through", "[api][graphs]") {
  OnnxBuilder builder;
  builder.input("x", {-1, 2}).input("s", {}).output("x", {-1, 2}).output("y", {-1, 2}).output("total", {});
  builder.node("Mul", "x s", "p").node("Relu", "p", "y").node("ReduceSum", "y", "total", {{"keepdims", {0}}});
  Runner runner(builder.model());
  const Tensor two = Tensor::of<float>({}, {2});

  const Tensors none{{"x", Tensor(DType::Float32, {0, 2})}, {"s", two}};
  CHECK(runner.run(none).at("y").shape() == Shape{0, 2});
  CHECK(distance(runner.run(none).at("total"), Tensor::of<float>({}, {0})) == 0);
  CHECK(distance(runner.gradients(none, {{"total", two}}).at("s"), Tensor::of<float>({}, {0})) == 0);

  const Tensors some{{"x", Tensor::of<float>({1, 2}, {3, -1})}, {"s", two}};
  CHECK(distance(runner.run(some).at("x"), some.at("x")) == 0);
  CHECK(runner.gradients(some, {{"x", some.at("x")}, {"total", two}}).at("x").to_vector<float>() ==
        std::vector<float>{7, -1});

  const Tensor y = runner.run({{"x", Tensor::of<float>({1, 2}, {NAN, INFINITY})}, {"s", two}}).at("y");
  CHECK(std::isnan(y.values<float>()[0]));
  CHECK(y.values<float>()[1] == INFINITY);
}

TEST_CASE("A token id out of range is named, forward and backward, and changes nothing", "[api][graphs]") {
  OnnxBuilder builder;
  builder.input("ids", {-1}, DType::Int64).output("y", {-1, 1}).weight("table", Tensor::of<float>({3, 1}, {1, 2, 3}));
  const Model model = builder.node("Gather", "table ids", "y").model();
  Runner runner(model);
  Trainer trainer(model, plain_sgd(1));
  const auto ids = [](int64_t last) { return Tensors{{"ids", Tensor::of<int64_t>({2}, {2, last})}}; };
  const Tensors arriving{{"y", Tensor::of<float>({2, 1}, {1, 10})}};
  for (const int64_t id : {int64_t{3}, int64_t{-4}, INT64_MAX, INT64_MIN}) {
    const std::string index = "index " + std::to_string(id);
    CHECK_THROWS_WITH(runner.run(ids(id)), mentions(index) && mentions("(Gather)"));
    CHECK_THROWS_WITH(runner.gradients(ids(id), arriving, "table"), mentions(index) && mentions("(Gather)"));
    CHECK_THROWS_WITH(trainer.step(ids(id), arriving), mentions(index) && mentions("(Gather)"));
  }
  CHECK_THROWS_WITH(runner.run(ids(3)), mentions("-3 to 2"));
  CHECK(runner.run(ids(-3)).at("y").to_vector<float>() == std::vector<float>{3, 1});
  trainer.step(ids(-3), arriving);
  CHECK(trainer.weight("table").to_vector<float>() == std::vector<float>{-9, 2, 2});
}

TEST_CASE("A result may be as large as the limit, and one that no memory holds says what it needs", "[api][graphs]") {
  const auto spread = [](int64_t rows, int64_t tensor_bytes) {
    const Bytes shape =
        proto::initializer("shape", proto::kInt64, {2}, proto::nested(9, proto::raw<int64_t>({rows, 2})));
    const Bytes graph = linear_frame() + shape + proto::node("Expand", {"h", "shape"}, {"y"});
    return Runner(model_from(graph, "", {.tensor_bytes = tensor_bytes})).run(unit_row()).at("y");
  };
  CHECK(spread(100, 800).size_bytes() == 800);
  CHECK_THROWS_WITH(spread(100, 799), mentions("800 bytes exceed the limit of 799"));
  CHECK_THROWS_WITH(spread(int64_t{1} << 55, INT64_MAX), mentions("cannot allocate 288230376151711744 bytes"));
}

}  // namespace
}  // namespace regio::test
