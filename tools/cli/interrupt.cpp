#include "interrupt.hpp"

#include <atomic>
#include <chrono>
#include <cstdint>

#include "core/os/program.hpp"

namespace regio::cli {
namespace {

std::atomic<int> deferred_signal{0};
std::atomic<int64_t> first_signal_ms{-1};

// Wrappers such as `timeout` signal both the process and its group, so two signals at once count as one.
void on_interrupt(int number) {
  const int64_t now_ms = std::chrono::steady_clock::now().time_since_epoch() / std::chrono::milliseconds(1);
  int64_t first_ms = -1;
  if (!first_signal_ms.compare_exchange_strong(first_ms, now_ms) && now_ms - first_ms >= 1000) end_by_signal(number);
  deferred_signal = number;
}

}  // namespace

void defer_interrupts() { handle_interrupts(on_interrupt); }

bool interrupted() { return deferred_signal != 0; }

void resume_interrupt() {
  if (interrupted()) end_by_signal(deferred_signal);
}

}  // namespace regio::cli
