// What the parts of the Python module share.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <atomic>
#include <chrono>
#include <mutex>
#include <thread>

#include "gil.hpp"
#include "regio/custom.hpp"
#include "regio/examples.hpp"
#include "regio/memory.hpp"
#include "regio/regio.hpp"

namespace regio::python {

namespace nb = nanobind;
using namespace nb::literals;
using Path = std::filesystem::path;

/// Shares the memory of an aligned, contiguous array. Any other DLPack tensor or buffer, and
/// whatever NumPy takes for an array, is copied.
Tensor tensor_of(nb::handle array);
/// A mapping of names to arrays, or a lone array for the only one of `ports`.
Tensors tensors_of(nb::handle arrays, const std::vector<TensorSpec>& ports);
/// Shares the tensor's memory. bfloat16, which NumPy lacks, becomes float32.
nb::object array_of(const Tensor& tensor);
nb::dict arrays_of(const Tensors& tensors);
nb::object numpy_type(DType type);
Batch batch_of(const Model& model, nb::handle inputs, nb::handle labels);

/// Names from a file need not be UTF-8, so what is not is replaced.
nb::str text_of(const std::string& bytes);
nb::list texts_of(const std::vector<std::string>& all);
/// A message or note of the library, with the options called as Python does.
nb::str sentence_of(const std::string& message);
nb::list sentences_of(const std::vector<std::string>& messages);
/// Passes sentences to a Python function, from code that does not hold the GIL.
std::function<void(const std::string&)> sentence_listener(nb::handle listener);
/// Gives a class a `repr` of these attributes, which have spaces between.
void show_in_repr(nb::handle type, const char* attributes);

struct NamedPrediction : Prediction {
  std::string example;
};

/// Spaces out what needs the GIL. Taking it at every command or step would make threads wait for each other.
class Pace {
 public:
  bool is_due() {
    const Clock::time_point now = Clock::now();
    if (now < due_) return false;
    due_ = now + kInterval;
    return true;
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds kInterval{50};
  Clock::time_point due_ = Clock::now() + kInterval;
};

/// What `open` gives, without the GIL and within a memory budget.
template <class Open>
auto opened(int64_t budget_bytes, const Open& open) {
  const WithoutGil unlocked;
  std::optional<decltype(open())> result;
  open_within_budget(budget_bytes, [&] { result.emplace(open()); });
  return std::move(result).value();
}

/// Runs a runner's or trainer's calls one at a time, without the GIL, so that Ctrl-C or `cancelled` can end them.
class Turns {
 public:
  template <class Call>
  auto take(const Call& call, nb::handle cancelled = nb::none()) {
    if (holder_ == std::this_thread::get_id()) {
      throw Error(ErrorKind::Invalid, "a callback cannot use the runner or trainer that called it");
    }
    require_intact_after_fork();
    std::optional<nb::python_error> raised;
    try {
      auto result = in_turn(call, cancel_check(cancelled, raised));
      if (!raised) return result;
    } catch (const Error&) {
      if (!raised) throw;
    }
    throw std::move(*raised);
  }

  /// Call once, when the module loads.
  static void watch_forks();

 private:
  void require_intact_after_fork();
  /// An exception of Python's is kept in `raised`, so that the call can first end in good order.
  static CancelCheck cancel_check(nb::handle cancelled, std::optional<nb::python_error>& raised);

  template <class Call>
  auto in_turn(const Call& call, const CancelCheck& check) {
    const WithoutGil unlocked;
    const std::scoped_lock lock(mutex_);
    struct Holding {
      std::atomic<std::thread::id>& holder;
      ~Holding() { holder = std::thread::id(); }
    };
    holder_ = std::this_thread::get_id();
    const Holding holding{holder_};
    return call(check);
  }

  static inline int forks_so_far = 0;

  int forks_seen_ = forks_so_far;
  std::mutex mutex_;
  std::atomic<std::thread::id> holder_;
};

/// From a trainer's keywords.
TrainOptions train_options_of(const nb::dict& keywords);
/// Reads `precision` as a trainer's keyword is read.
RunOptions run_options_of(int threads, int64_t budget_bytes, nb::handle precision, bool eval_mode = false);

/// The function is called, and released, with the GIL.
custom::Rule rule_of(const nb::callable& function);

void bind_results(nb::module_& module);
void bind_data(nb::module_& module);
void bind_training(nb::module_& module);
void bind_text(nb::module_& module);
void bind_custom(nb::module_& module);

}  // namespace regio::python
