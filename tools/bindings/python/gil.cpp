#include "gil.hpp"

#include <atomic>
#include <chrono>
#include <thread>

namespace regio::python {
namespace {

std::atomic<std::thread::id> exiting_thread;

}  // namespace

void SleepAtExit::watch_interpreter() {
  const auto note_thread = [] { exiting_thread = std::this_thread::get_id(); };
  nanobind::module_::import_("atexit").attr("register")(nanobind::cpp_function(note_thread));
}

void SleepAtExit::sleep_if_exiting() {
  if (Py_IsInitialized() != 0 || exiting_thread == std::this_thread::get_id()) return;
  while (true) std::this_thread::sleep_for(std::chrono::hours(1));
}

}  // namespace regio::python
