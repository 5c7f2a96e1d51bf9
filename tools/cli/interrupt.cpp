#include "interrupt.hpp"

#include <atomic>
#include <csignal>
#include <cstdint>
#include <ctime>

namespace regio::cli {
namespace {

std::atomic<int> deferred_signal{0};
std::atomic<int64_t> first_signal_ms{-1};

void end_by(int number) {
  std::signal(number, SIG_DFL);
  std::raise(number);
}

// Wrappers such as `timeout` signal both the process and its group, so two signals at once count as one.
void on_interrupt(int number) {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  const int64_t now_ms = int64_t{1000} * now.tv_sec + now.tv_nsec / 1'000'000;
  int64_t first_ms = -1;
  if (!first_signal_ms.compare_exchange_strong(first_ms, now_ms) && now_ms - first_ms >= 1000) end_by(number);
  deferred_signal = number;
}

}  // namespace

void defer_interrupts() {
  struct sigaction action = {};
  action.sa_handler = on_interrupt;
  action.sa_flags = SA_RESTART;
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
}

bool interrupted() { return deferred_signal != 0; }

void resume_interrupt() {
  if (interrupted()) end_by(deferred_signal);
}

}  // namespace regio::cli
