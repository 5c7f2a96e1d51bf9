// Giving up and taking the GIL, also on a daemon thread while the interpreter exits.
#pragma once

#include <nanobind/nanobind.h>

#include <memory>

namespace regio::python {

/// An exiting interpreter ends each other thread that asks for the GIL, by unwinding its stack. Through C++ frames that
/// aborts the process. So this puts the thread to sleep for good instead, as Python does itself from 3.14 on. One must
/// live in the innermost frame that may run Python code.
class SleepAtExit {
 public:
  SleepAtExit() { sleep_if_exiting(); }
  SleepAtExit(const SleepAtExit&) = delete;
  SleepAtExit& operator=(const SleepAtExit&) = delete;
  ~SleepAtExit() { sleep_if_exiting(); }

  /// Call once, when the module loads.
  static void watch_interpreter();

 private:
  static void sleep_if_exiting();
};

/// Gives up the GIL while it lives.
class WithoutGil {
 public:
  WithoutGil() : state_(PyEval_SaveThread()) {}
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil() noexcept(false) {
    const SleepAtExit sleep;
    PyEval_RestoreThread(state_);
  }

 private:
  PyThreadState* state_;
};

/// Holds the GIL while it lives.
class WithGil {
 public:
  WithGil() = default;
  WithGil(const WithGil&) = delete;
  WithGil& operator=(const WithGil&) = delete;
  ~WithGil() {
    { const SleepAtExit before_releasing; }
    PyGILState_Release(state_);
  }

 private:
  SleepAtExit while_taking_;
  PyGILState_STATE state_ = PyGILState_Ensure();
};

/// Lets code without the GIL copy and drop a Python object.
inline std::shared_ptr<nanobind::object> shared(nanobind::handle object) {
  return {new nanobind::object(nanobind::borrow(object)), [](nanobind::object* pointer) {
            const WithGil gil;
            delete pointer;
          }};
}

}  // namespace regio::python
