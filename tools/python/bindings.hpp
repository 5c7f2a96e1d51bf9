// What the parts of the Python module share.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <atomic>
#include <mutex>
#include <thread>

#include "regio/regio.hpp"

namespace regio::python {

namespace nb = nanobind;
using namespace nb::literals;
using Path = std::filesystem::path;

/// Shares the memory of an aligned, contiguous array. Anything else that NumPy takes for an array is copied.
Tensor tensor_of(nb::handle array);
/// A mapping of names to arrays, or a lone array for the only one of `ports`.
Tensors tensors_of(nb::handle arrays, const std::vector<TensorSpec>& ports);
/// Shares the tensor's memory. bfloat16, which NumPy lacks, becomes float32.
nb::object array_of(const Tensor& tensor);
nb::dict arrays_of(const Tensors& tensors);
nb::object numpy_type(DType type);

/// Runs a runner's or trainer's calls one at a time, without the GIL, so that Ctrl-C or `cancelled` can end them.
class Turns {
 public:
  template <class Call>
  auto take(const Call& call, nb::handle cancelled = nb::none()) {
    if (holder_ == std::this_thread::get_id()) {
      throw Error(ErrorKind::Invalid, "a callback cannot use the runner or trainer that called it");
    }
    std::optional<nb::python_error> raised;
    try {
      auto result = in_turn(call, cancel_check(cancelled, raised));
      if (!raised) return result;
    } catch (const Error&) {
      if (!raised) throw;
    }
    throw std::move(*raised);
  }

 private:
  /// An exception of Python's is kept in `raised`, so that the call can first end in good order.
  static CancelCheck cancel_check(nb::handle cancelled, std::optional<nb::python_error>& raised);

  template <class Call>
  auto in_turn(const Call& call, const CancelCheck& check) {
    const nb::gil_scoped_release release;
    const std::scoped_lock lock(mutex_);
    struct Holding {
      std::atomic<std::thread::id>& holder;
      ~Holding() { holder = std::thread::id(); }
    };
    holder_ = std::this_thread::get_id();
    const Holding holding{holder_};
    return call(check);
  }

  std::mutex mutex_;
  std::atomic<std::thread::id> holder_;
};

void bind_training(nb::module_& module);
void bind_custom(nb::module_& module);

}  // namespace regio::python
