// Failing allocations and disks, long runs and several threads.
#include <atomic>
#include <thread>

#include "tests/api/allocations.hpp"
#include "tests/api/models.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/failing_calls.hpp"

using namespace regio;
using namespace regio::test;

namespace {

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
  const Folder folder;
  folder.write("model.onnx", perceptron().bytes());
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
  const std::string whole = contents_of(target);
  int64_t number = 0;
  for (bool reached = true; reached; number += stride) {
    std::filesystem::remove_all(to_path(options.checkpoint_directory));
    const int64_t live = live_allocations();
    reached = with_failing_allocation(number, fine_tune);
    if (live_allocations() != live) FAIL("the failure of allocation " << number << " leaks");
    if (contents_of(target) != whole) FAIL("the failure of allocation " << number << " damages the earlier file");
  }
  CHECK(number > 1000);
  CHECK(folder.names().size() == 3);
}

}  // namespace

TEST_CASE("A failed allocation leaks nothing and leaves the earlier file whole", "[api][endurance]") {
  check_failing_fine_tunes(101);
}

TEST_CASE("That holds for every allocation", "[.exhaustive]") { check_failing_fine_tunes(1); }

TEST_CASE("A step whose allocation fails can be tried again", "[api][endurance][large]") {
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

TEST_CASE("Whichever write, sync, close or rename of a fine-tune fails, it goes on to the same file",
          "[api][endurance]") {
  const Folder folder;
  const Model model = perceptron().model();
  TensorDataset data(separable_examples(6));
  const std::string target = folder / "tuned.onnx";
  TrainOptions options{.batch_size = 2, .epochs = 2, .train = {.head = true}, .validation_split = 0.3, .threads = 1};
  options.checkpoint_directory = folder / "checkpoint";
  const auto fine_tune = [&] {
    Trainer trainer(model, options, data);
    trainer.fit(data);
    trainer.save_model(target);
  };
  const auto files_at_start = open_files();
  call_log = CallLog{};
  fine_tune();
  const std::string calls = std::exchange(call_log, std::nullopt)->letters;
  const std::string whole = contents_of(target);
  REQUIRE(std::set(calls.begin(), calls.end()).size() == 5);

  for (size_t call = 1; call <= calls.size(); ++call) {
    CAPTURE(calls, call);
    std::filesystem::remove_all(to_path(options.checkpoint_directory));
    folder.write("tuned.onnx", "earlier");
    // A trial file, which is closed without a sync, shows only that a folder can be written.
    if (calls[call - 1] == 'c' && calls[call] != 'r') continue;
    call_log = CallLog{call};
    CHECK_THROWS_WITH(fine_tune(), mentions(kFullDisk));
    call_log.reset();
    CHECK(contents_of(target) == (call > calls.rfind('r') + 1 ? whole : "earlier"));
    for (const auto& entry : std::filesystem::recursive_directory_iterator(to_path(folder.path()))) {
      CHECK_THAT(entry.path().string(), !mentions("partial"));
    }
    fine_tune();
    CHECK(contents_of(target) == whole);
  }
  CHECK(open_files() == files_at_start);
}

TEST_CASE("Memory is flat over many steps, load-and-free cycles and input shapes", "[api][resident][large]") {
  const Folder folder;
  const std::string path = folder.write("model.onnx", perceptron().bytes());
  const Batch batch = separable_examples(4);
  Trainer trainer(Model::load(path), {.threads = 2});
  OnnxBuilder product;
  product.input("x", {-1, -1, 2}).output("y", {-1, -1, 2}).weight("w", noise({2, 2}, 1)).node("MatMul", "x w", "y");
  Runner runner(product.model(), {.threads = 1});
  int64_t shapes = 0;
  const auto run_new_shape = [&] {
    ++shapes;
    runner.run({{"x", Tensor(DType::Float32, {101 - shapes / 100, 100 - shapes % 100, 2})}});
  };
  const std::pair<int, std::function<void()>> loads[] = {
      {10'000, [&] { trainer.step(batch); }},
      {1'000, [&] { Runner(Model::load(path), {.threads = 2}).run(batch.inputs); }},
      {10'000, run_new_shape},
  };
  for (const auto& [repeats, work] : loads) {
    for (int warm_up = 0; warm_up < 20; ++warm_up) work();
    const int64_t resident = resident_bytes();
    const int64_t live = live_allocations();
    for (int repeat = 0; repeat < repeats; ++repeat) work();
    const int64_t grown = live_allocations() - live;
    CHECK(grown < 50);
    CHECK(resident_bytes() - resident < (1 << 20));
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
