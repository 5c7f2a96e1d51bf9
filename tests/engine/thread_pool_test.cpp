#include "backend_cpu/thread_pool.hpp"

#include <algorithm>
#include <chrono>

#include "tests/support/catch.hpp"

namespace regio::test {
namespace {

TEST_CASE("A fast thread takes over the tasks of a slow one", "[threads]") {
  constexpr int64_t kTasks = 16;
  const int slow = GENERATE(0, 1);
  cpu::ThreadPool pool(2);
  std::vector<int> takers(kTasks, -1);
  std::atomic<int64_t> started = 0;
  const auto give_up = std::chrono::steady_clock::now() + std::chrono::minutes(1);  // rather than hang
  pool.for_each(kTasks, [&](int64_t task, int thread) {
    takers[task] = thread;
    ++started;
    while (thread == slow && started < kTasks && std::chrono::steady_clock::now() < give_up) std::this_thread::yield();
  });
  CHECK(std::ranges::count(takers, 1 - slow) >= kTasks - 1);
}

}  // namespace
}  // namespace regio::test
