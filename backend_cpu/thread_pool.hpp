#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "core/os/processor.hpp"

namespace regio::cpu {

/// The calling thread and `threads - 1` workers, which spin briefly between jobs and then sleep.
class ThreadPool {
 public:
  explicit ThreadPool(int threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int threads() const { return threads_; }
  /// What it started with.
  int most_threads() const { return static_cast<int>(shares_.size()); }
  /// From 1 to that. No job may be under way.
  void resize(int threads);

  /// Where a thread's own stretch of `count` tasks begins.
  int64_t first_task(int64_t count, int thread) const { return count * thread / threads(); }

  /// Calls work(task, thread) for each task below `count`, and rethrows an exception of theirs. Each thread starts on
  /// its own stretch of tasks, so that it meets the data it wrote last, and then helps the others.
  template <class Work>
  void for_each(int64_t count, const Work& work) {
    if (count <= 1 || threads() == 1) {
      for (int64_t task = 0; task < count; ++task) work(task, 0);
      return;
    }
    share_out(count, &work,
              [](const void* job, int64_t task, int thread) { (*static_cast<const Work*>(job))(task, thread); });
  }

 private:
  using Call = void (*)(const void* job, int64_t task, int thread);
  struct alignas(64) Share {
    std::atomic<int64_t> next{0};
    int64_t end = 0;
  };

  void share_out(int64_t count, const void* job, Call call);
  void take_tasks(int thread);
  void serve(int thread);
  void start();
  void stop();
  void forget_lost_workers();

  int threads_;
  std::vector<Share> shares_;
  std::vector<std::thread> workers_;
  int generation_ = fork_generation();  ///< Of the process in which the workers run.
  const void* job_ = nullptr;
  Call call_ = nullptr;
  std::exception_ptr failure_;
  /// Odd while a job is open. A worker that wakes late finds it closed, so nobody waits for a sleeper.
  alignas(64) std::atomic<uint64_t> round_{0};
  alignas(64) std::atomic<int> inside_{0};
  std::atomic<int> sleepers_{0};
  std::atomic<bool> stopping_{false};
  std::mutex mutex_;
  std::condition_variable wake_;
};

}  // namespace regio::cpu
