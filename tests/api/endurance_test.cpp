// Failing allocations, long runs and several threads.
#include <unistd.h>

#include <atomic>
#include <fstream>
#include <thread>

#include "tests/api/allocations.hpp"
#include "tests/api/models.hpp"
#include "tests/support/catch.hpp"

using namespace regio;
using namespace regio::testing;

namespace {

/// Mapped pages, which operator new does not see. 0 where the system does not tell.
int64_t mapped_bytes() {
  int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  return pages * sysconf(_SC_PAGESIZE);
}

/// Runs `work` with one allocation failing. False if it made fewer allocations than that.
bool with_failing_allocation(int64_t number, const std::function<void()>& work) {
  bool refused = false;
  fail_allocation_after(number);
  try {
    work();
  } catch (const std::bad_alloc&) {
  } catch (const Error& error) {
    refused = error.kind() != ErrorKind::Limit;
  }
  const bool reached = allocation_failed();
  if (refused) FAIL("allocation " << number << " failed with an error that is not about memory");
  return reached;
}

/// Fails every `stride`th allocation of a whole fine-tune, each in a run of its own.
void check_failing_fine_tunes(int64_t stride) {
  const TemporaryFolder folder;
  std::ofstream(folder / "model.onnx") << perceptron().bytes();
  TensorDataset data(separable_examples(8));
  const std::string source = folder / "model.onnx";
  const std::string target = folder / "tuned.onnx";
  const TrainOptions options{.batch_size = 4, .steps = 2, .checkpoint_directory = folder / "checkpoint", .threads = 1};
  const auto fine_tune = [&] {
    Trainer trainer(Model::load(source), options, data);
    trainer.fit(data);
    trainer.save_model(target);
  };
  fine_tune();
  const std::string whole = file_contents(target);
  int64_t number = 0;
  for (bool reached = true; reached; number += stride) {
    std::filesystem::remove_all(options.checkpoint_directory);
    const int64_t live = live_allocations();
    reached = with_failing_allocation(number, fine_tune);
    if (live_allocations() != live) FAIL("the failure of allocation " << number << " leaks");
    if (file_contents(target) != whole) FAIL("the failure of allocation " << number << " damages the earlier file");
  }
  CHECK(number > 1000);
  CHECK(std::distance(std::filesystem::directory_iterator(folder / ""), {}) == 3);
}

}  // namespace

TEST_CASE("A failed allocation leaks nothing and leaves the earlier file whole", "[api][endurance]") {
  check_failing_fine_tunes(101);
}

TEST_CASE("That holds for every allocation", "[.exhaustive]") { check_failing_fine_tunes(1); }

TEST_CASE("A step whose allocation fails can be tried again", "[api][endurance]") {
  const Model model = perceptron(GENERATE(-1, 1)).model();
  const Batch batch = separable_examples(2);
  Trainer calm(model, {.threads = 1});
  for (int step = 0; step < 2; ++step) calm.step(batch);
  Trainer troubled(model, {.threads = 1});
  int64_t steps = 0;
  for (const int64_t stride : {53, 1}) {  // the first step compiles, the second does not
    const int64_t before = steps;
    for (int64_t number = 0; steps == before; number += stride) {
      with_failing_allocation(number, [&] { steps = troubled.step(batch).step; });
    }
  }
  CHECK(distance(troubled, calm) == 0);
}

TEST_CASE("Memory is flat over many steps, input shapes and load-and-free cycles", "[api][endurance]") {
  const std::string bytes = perceptron().bytes();
  const auto load = [&] { return Model::from_bytes(std::as_bytes(std::span(bytes))); };
  const Batch batch = separable_examples(4);
  Trainer trainer(load(), {.threads = 1});
  Runner runner(load(), {.threads = 1});
  int64_t rows = 1000;
  const std::pair<int, std::function<void()>> loads[] = {
      {10'000, [&] { trainer.step(batch); }},
      {1'000, [&] { Runner(load(), {.threads = 1}).run(batch.inputs); }},
      {300,
       [&] {
         runner.run({{"x", Tensor(DType::Float32, {--rows, 6})}});
       }},
  };
  for (const auto& [repeats, work] : loads) {
    for (int warm_up = 0; warm_up < 20; ++warm_up) work();
    const int64_t mapped = mapped_bytes();
    const int64_t live = live_allocations();
    for (int repeat = 0; repeat < repeats; ++repeat) work();
    const int64_t grown = live_allocations() - live;
    CHECK(grown < 50);
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__) && !defined(__clang__)  // sanitizers map as they go
    CHECK(mapped_bytes() - mapped < (1 << 20));
#endif
    static_cast<void>(mapped);
  }
}

TEST_CASE("Several runners share a model while a trainer tunes it", "[api][endurance]") {
  const Model model = convolutional(12, 8).model();
  const Batch batch = image_examples(4, 12);
  const Tensor wanted = Runner(convolutional(12, 8).model()).run(batch.inputs).at("y");
  std::atomic<int> right = 0;
  std::vector<std::thread> threads;
  for (const int workers : {1, 2, 1}) {
    threads.emplace_back([&, workers] {
      Runner runner(model, {.threads = workers});
      for (int run = 0; run < 20; ++run) right += distance(runner.run(batch.inputs).at("y"), wanted) == 0 ? 1 : 0;
    });
  }
  Trainer trainer(model, {.threads = 2});
  for (int step = 0; step < 20; ++step) trainer.step(batch);
  for (std::thread& thread : threads) thread.join();
  CHECK(right == 60);
  CHECK(distance(trainer.run(batch.inputs).at("y"), wanted) > 0);
}
