#include <pthread.h>
#include <sys/ioctl.h>

#include <atomic>
#include <csignal>

#include "core/os/posix/posix.hpp"
#include "core/os/processor.hpp"
#include "core/os/program.hpp"

namespace regio {
namespace {

std::atomic<int> forks_so_far{0};

}  // namespace

int fork_generation() {
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { ++forks_so_far; });
  return forks_so_far.load(std::memory_order_relaxed);
}

void prepare_program() {
  release_library_tables();
  std::signal(SIGXFSZ, SIG_IGN);
}

std::optional<int> terminal_columns() {
  if (isatty(STDERR_FILENO) == 0) return std::nullopt;
  winsize window{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 ? window.ws_col : 0;
}

void handle_interrupts(void (*handler)(int signal)) {
  struct sigaction action = {};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
}

void end_by_signal(int signal) {
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

}  // namespace regio
