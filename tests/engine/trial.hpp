// One program under test: its inputs, and the checks that every program must pass.
#pragma once

#include <random>

#include "backend_cpu/cpu_backend.hpp"
#include "geometry/builder/ops.hpp"
#include "geometry/grad/gradient.hpp"
#include "geometry/passes/compile.hpp"
#include "tests/engine/interpreter.hpp"

namespace regio::test {

/// A comparison with this prints the fault.
inline const std::string kNoFault;

/// A backend that lives as long as the tests.
Backend& backend_with(int threads, const std::string& instruction_set = "");

/// The interpreter's results, and how far float32 may stray from each.
struct Expected {
  Expected(const Program& program, const std::vector<Numbers>& inputs);
  /// The first element that strays further; empty if none does.
  std::string fault_in(const std::vector<Tensor>& got) const;

  Interpretation exact;
  std::vector<double> tolerances;
};

/// The length of the error, over that of the exact numbers.
double relative_error(std::span<const double> got, std::span<const double> exact);

class Trial {
 public:
  explicit Trial(uint32_t seed = 0) : builder(backend_with(1)), random_(seed) {}

  /// From `low` to `high`, both included.
  int64_t pick(int64_t low, int64_t high) { return low + static_cast<int64_t>(random_() % (high - low + 1)); }
  Tensor random_tensor(const Shape& shape, double low = -1, double high = 1);

  Value input(const Tensor& contents);
  Value input(const Shape& shape, double low = -1, double high = 1) { return input(random_tensor(shape, low, high)); }
  Value weight(const Shape& shape) { return builder.constant(random_tensor(shape), "weight"); }
  /// `fault_in` updates it.
  Value variable(const Shape& shape);

  std::vector<Numbers> run(const Values& outputs);
  /// The gradient of every float input, for a given gradient of `y`.
  Values gradients_of(Value y, Value dy) { return gradients({{y, dy}}, float_inputs_); }

  /// Compares `y`, the gradients of all float inputs and the updated variables with the interpreter's, on every
  /// instruction set and with each pass off; the gradients with finite differences; and the bits at 1, 2 and 3 threads.
  /// Returns the first fault.
  std::string fault_in(Value y);
  /// Whether the last program had a comparison so close that its gradients could not be judged.
  bool was_close_call() const { return close_call_; }

  /// The outputs and the updated variables, with the program checked after every pass.
  std::vector<Tensor> checked_run(Program program, Backend& backend, CompileOptions options) const;
  std::vector<Numbers> input_numbers() const;

  Builder builder;
  std::vector<Tensor> inputs;

 private:
  std::string engine_fault(const Program& program, const Expected& expected);
  std::string gradient_fault(Value y, const Numbers& dy, const std::vector<Numbers>& results);

  std::mt19937 random_;
  Values float_inputs_;
  Values variables_;
  bool close_call_ = false;
};

struct Sliding {
  int64_t kernel = 3;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad = 0;
};

/// A window that slides over the axes of an [n, c, ...] tensor.
struct Slide {
  Slide(const Shape& shape, const std::vector<Sliding>& axes);
  Indices outputs;
  Indices taps;
  Indices sources;
};

Value convolution(Value x, Value w, int64_t groups, const std::vector<Sliding>& axes);
Value pooling(Combine combine, Value x, const std::vector<Sliding>& axes);

}  // namespace regio::test
