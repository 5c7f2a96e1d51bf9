#include "backend_cpu/thread_pool.hpp"

#include <chrono>
#include <memory>
#include <system_error>
#include <utility>

#include "core/text.hpp"

namespace regio::cpu {
namespace {

/// Longer than the serial gaps within a run, and short enough not to drain a battery between runs.
constexpr auto kSpinTime = std::chrono::microseconds(500);

/// Whether `done` came true within the spin time.
template <class Done>
bool spin_until(const Done& done) {
  const auto start = std::chrono::steady_clock::now();
  for (int turn = 1; !done(); ++turn) {
    if (turn % 64 == 0 && std::chrono::steady_clock::now() - start > kSpinTime) return false;
    spin_pause();
  }
  return true;
}

}  // namespace

ThreadPool::ThreadPool(int threads) : threads_(threads), shares_(threads) { start(); }

ThreadPool::~ThreadPool() {
  if (generation_ != fork_generation()) forget_lost_workers();
  stop();
}

void ThreadPool::resize(int threads) {
  if (generation_ != fork_generation()) forget_lost_workers();
  stop();
  stopping_ = false;
  threads_ = threads;
  start();
}

void ThreadPool::start() {
  try {
    for (int thread = 1; thread < threads(); ++thread) workers_.emplace_back([this, thread] { serve(thread); });
  } catch (const std::system_error& error) {
    stop();
    fail(ErrorKind::Limit, "cannot start {} threads: {}", threads(), error.what());
  } catch (...) {
    stop();
    throw;
  }
}

// The child of a fork has no workers. Joining them, or touching what they hold or wait on, would block for ever, so
// those objects are made anew without being destroyed.
void ThreadPool::forget_lost_workers() {
  for (std::thread& worker : workers_) std::construct_at(&worker);
  workers_.clear();
  std::construct_at(&mutex_);
  std::construct_at(&wake_);
  inside_ = sleepers_ = 0;
  generation_ = fork_generation();
}

void ThreadPool::stop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_all();
  for (std::thread& worker : workers_) worker.join();
  workers_.clear();
}

void ThreadPool::share_out(int64_t count, const void* job, Call call) {
  if (generation_ != fork_generation()) {
    forget_lost_workers();
    start();
  }
  for (int thread = 0; thread < threads(); ++thread) {
    shares_[thread].next.store(first_task(count, thread), std::memory_order_relaxed);
    shares_[thread].end = first_task(count, thread + 1);
  }
  job_ = job;
  call_ = call;
  ++round_;
  if (sleepers_ > 0) {
    const std::lock_guard lock(mutex_);
    wake_.notify_all();
  }
  take_tasks(0);
  ++round_;
  while (inside_ != 0 && !spin_until([&] { return inside_ == 0; })) std::this_thread::yield();
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void ThreadPool::take_tasks(int thread) {
  try {
    for (int turn = 0; turn < threads(); ++turn) {
      Share& share = shares_[(thread + turn) % threads()];
      for (int64_t task = share.next++; task < share.end; task = share.next++) call_(job_, task, thread);
    }
  } catch (...) {
    const std::lock_guard lock(mutex_);
    if (!failure_) failure_ = std::current_exception();
  }
}

void ThreadPool::serve(int thread) {
  const FlushDenormals flush;
  for (uint64_t seen = 0;;) {
    const auto called = [&] { return round_ != seen || stopping_; };
    if (!spin_until(called)) {
      std::unique_lock lock(mutex_);
      ++sleepers_;
      wake_.wait(lock, called);
      --sleepers_;
    }
    if (stopping_) return;
    seen = round_;
    if (seen % 2 == 0) continue;
    ++inside_;
    if (round_ == seen) take_tasks(thread);
    --inside_;
  }
}

}  // namespace regio::cpu
