// Ctrl-C, and the system's polite request to end.
#pragma once

#include <csignal>

namespace regio::cli {

namespace detail {
inline volatile std::sig_atomic_t deferred_signal = 0;
}

/// From now on the first SIGINT or SIGTERM only makes `interrupted` true. A second one ends the process.
inline void defer_interrupts() {
  struct sigaction action = {};
  action.sa_handler = [](int number) { detail::deferred_signal = number; };
  action.sa_flags = SA_RESETHAND | SA_RESTART;
  for (const int number : {SIGINT, SIGTERM}) sigaction(number, &action, nullptr);
}

inline bool interrupted() { return detail::deferred_signal != 0; }

/// Ends the process by the signal that was deferred, if any, so that a calling script stops too.
inline void resume_interrupt() {
  if (interrupted()) std::raise(detail::deferred_signal);
}

}  // namespace regio::cli
