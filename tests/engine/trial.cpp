#include "tests/engine/trial.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/text.hpp"
#include "tests/engine/program_check.hpp"

namespace regio::test {
namespace {

double largest_gap(const Numbers& a, const Numbers& b) {
  double gap = 0;
  for (size_t j = 0; j < a.size(); ++j) gap = std::max(gap, std::abs(a[j] - b[j]));
  return gap;
}

bool same_bits(const Tensor& a, const Tensor& b) {
  return a.size() == 0 || std::memcmp(a.data(), b.data(), a.size_bytes()) == 0;
}

}  // namespace

Expected::Expected(const Program& program, const std::vector<Numbers>& inputs) : exact(interpret(program, inputs)) {
  // Each result is judged by its own size. One that cancels to nothing may keep what rounding leaves of its terms.
  const Interpretation noisy = interpret(program, inputs, 0x1p-23);
  for (size_t i = 0; i < exact.outputs.size(); ++i) {
    const Numbers& numbers = exact.outputs[i];
    const double size = largest_gap(numbers, Numbers(numbers.size()));
    tolerances.push_back(1e-4 * size + 30 * largest_gap(numbers, noisy.outputs[i]));
  }
}

std::string Expected::fault_in(const std::vector<Tensor>& got) const {
  for (size_t i = 0; i < exact.outputs.size(); ++i) {
    const Numbers numbers = got[i].to_vector<double>();
    for (size_t j = 0; j < numbers.size(); ++j) {
      if (std::abs(numbers[j] - exact.outputs[i][j]) <= tolerances[i]) continue;
      return text("element {} of output {} is {}, not {}", j, i, numbers[j], exact.outputs[i][j]);
    }
  }
  return "";
}

Backend& backend_with(int threads, const std::string& instruction_set) {
  static std::map<std::pair<int, std::string>, std::unique_ptr<Backend>> backends;
  std::unique_ptr<Backend>& backend = backends[{threads, instruction_set}];
  if (!backend) backend = make_cpu_backend(threads, instruction_set);
  return *backend;
}

Tensor Trial::random_tensor(const Shape& shape, double low, double high) {
  Tensor tensor(DType::Float32, shape);
  for (float& element : tensor.values<float>()) {
    element = static_cast<float>(low + (high - low) * (static_cast<double>(random_()) / 0x1p32));
  }
  return tensor;
}

Value Trial::input(const Tensor& contents) {
  const Value value = builder.input(text("x{}", inputs.size()), inputs.emplace_back(contents));
  if (is_float(value.dtype())) float_inputs_.push_back(value);
  return value;
}

Value Trial::variable(const Shape& shape) {
  return variables_.emplace_back(
      builder.variable(std::make_shared<Variable>(random_tensor(shape), DType::Float32), "variable"));
}

std::vector<Numbers> Trial::run(const Values& outputs) {
  std::vector<Numbers> results;
  for (const Tensor& output : Executable(builder, outputs).run(inputs)) results.push_back(output.to_vector<double>());
  return results;
}

std::vector<Numbers> Trial::input_numbers() const {
  std::vector<Numbers> numbers;
  for (const Tensor& tensor : inputs) numbers.push_back(tensor.to_vector<double>());
  return numbers;
}

std::vector<Tensor> Trial::checked_run(Program program, Backend& backend, CompileOptions options) const {
  // Copies of the variables, so that every run starts from the same contents, and chooses their layouts itself.
  for (ValueInfo& value : program.values) {
    if (value.variable) value.variable = std::make_shared<Variable>(value.variable->read(), value.type);
  }
  options.after_pass = check_program;
  std::vector<Tensor> results = Executable(program, backend, options).run(inputs);
  for (const Update& update : program.updates) results.push_back(program.values[update.variable].variable->read());
  return results;
}

std::string Trial::engine_fault(const Program& program, const Expected& expected) {
  const auto results = [&](Backend& backend, const CompileOptions& options) {
    return checked_run(program, backend, options);
  };
  for (const std::string& instruction_set : cpu_instruction_sets()) {
    if (instruction_set.find('-') != std::string::npos) continue;  // only its integer kernels differ
    const std::string fault = expected.fault_in(results(backend_with(1, instruction_set), {}));
    if (!fault.empty()) return text("{}: {}", instruction_set, fault);
  }
  const std::pair<const char*, bool CompileOptions::*> passes[] = {{"compose_views", &CompileOptions::compose_views},
                                                                   {"choose_layouts", &CompileOptions::choose_layouts},
                                                                   {"fuse", &CompileOptions::fuse},
                                                                   {"fold_constants", &CompileOptions::fold_constants},
                                                                   {"narrow", &CompileOptions::narrow},
                                                                   {"simplify", &CompileOptions::simplify},
                                                                   {"recompute", &CompileOptions::recompute},
                                                                   {"winograd", &CompileOptions::winograd}};
  for (const auto& [name, pass] : passes) {
    CompileOptions options;
    options.*pass = false;
    const std::string fault = expected.fault_in(results(backend_with(1), options));
    if (!fault.empty()) return text("without {}: {}", name, fault);
  }
  if (const std::string fault = expected.fault_in(results(backend_with(1), {.weights = WeightStore().low_memory()}));
      !fault.empty())
    return "with a low-memory store: " + fault;
  if (const std::string fault = expected.fault_in(results(backend_with(1), {.arena_target_bytes = 0})); !fault.empty())
    return "in the smallest arena: " + fault;
  // Bands form at any size if they are asked to be small enough.
  for (const int64_t band_bytes : {backend_with(1).target().band_bytes, int64_t{16} << pick(0, 7)}) {
    const std::vector<Tensor> alone = results(backend_with(1), {.band_bytes = band_bytes});
    if (const std::string fault = expected.fault_in(alone); !fault.empty())
      return text("in bands of {} bytes: {}", band_bytes, fault);
    for (const int threads : {2, 3}) {
      if (!std::ranges::equal(results(backend_with(threads), {.band_bytes = band_bytes}), alone, same_bits))
        return text("other bits at {} threads, in bands of {} bytes", threads, band_bytes);
    }
  }
  return "";
}

/// Along a random direction in each input.
std::string Trial::gradient_fault(Value y, const Numbers& dy, const std::vector<Numbers>& results) {
  constexpr double kStep = 1e-8;
  const Program forward = extract(builder, {y});
  auto gradient = results.begin();
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!is_float(inputs[i].dtype())) continue;
    ++gradient;
    const Numbers direction = random_tensor(inputs[i].shape()).to_vector<double>();
    double measured = 0;
    for (const double sign : {-1.0, 1.0}) {
      std::vector<Numbers> moved = input_numbers();
      for (size_t j = 0; j < direction.size(); ++j) moved[i][j] += sign * kStep * direction[j];
      const Numbers outputs = interpret(forward, moved).outputs.front();
      for (size_t j = 0; j < dy.size(); ++j) measured += sign * dy[j] * (outputs[j] - results[0][j]) / (2 * kStep);
    }
    double derived = 0;
    double scale = 1;
    for (size_t j = 0; j < direction.size(); ++j) {
      derived += (*gradient)[j] * direction[j];
      scale += std::abs((*gradient)[j] * direction[j]) / std::sqrt(direction.size());
    }
    if (!(std::abs(derived - measured) <= 1e-3 * scale))
      return text("the slope in input {} is {}, not {}", i, derived, measured);
  }
  return "";
}

std::string Trial::fault_in(Value y) {
  const Tensor dy = random_tensor(y.shape());
  Values targets = float_inputs_;
  targets.insert(targets.end(), variables_.begin(), variables_.end());
  Values outputs = gradients({{y, builder.constant(dy)}}, targets);
  // Steps of gradient descent, and for some variables the old contents of another, which are being replaced too.
  builder.set_phase(Phase::Update);
  std::vector<Assignment> updates;
  for (size_t k = 0; k < variables_.size(); ++k) {
    const Value other = variables_[pick(0, std::ssize(variables_) - 1)];
    const bool takes_other = other.shape() == variables_[k].shape() && pick(0, 2) == 0;
    updates.push_back({variables_[k], takes_other ? other : variables_[k] - 4 * outputs[float_inputs_.size() + k]});
  }
  outputs.resize(float_inputs_.size());
  outputs.insert(outputs.begin(), y);
  const Program program = extract(builder, outputs, updates);
  Expected expected(program, input_numbers());
  close_call_ = expected.exact.closest_call < 2e-6;
  if (close_call_) expected.exact.outputs.resize(1);
  std::string fault = engine_fault(program, expected);
  if (fault.empty() && !close_call_) fault = gradient_fault(y, dy.to_vector<double>(), expected.exact.outputs);
  return fault.empty() ? fault : fault + " in\n" + to_string(program);
}

Slide::Slide(const Shape& shape, const std::vector<Sliding>& axes) {
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    const auto [kernel, stride, dilation, pad] = axes[axis];
    outputs.push_back(index((shape[axis + 2] + 2 * pad - dilation * (kernel - 1) - 1) / stride + 1));
    taps.push_back(index(kernel));
    sources.push_back(stride * outputs.back() + dilation * taps.back() - pad);
  }
}

double relative_error(std::span<const double> got, std::span<const double> exact) {
  double errors = 0;
  double squares = 0;
  for (size_t i = 0; i < got.size(); ++i) {
    errors += (got[i] - exact[i]) * (got[i] - exact[i]);
    squares += exact[i] * exact[i];
  }
  return std::sqrt(errors / squares);
}

Value convolution(Value x, Value w, int64_t groups, const std::vector<Sliding>& axes) {
  const Slide slide(x.shape(), axes);
  const Index n = index(x.extent(0));
  const Index group = index(groups);
  const Index in = index(w.extent(1));
  const Index out = merge({group, index(w.extent(0) / groups)});
  return contract(join({n, out}, slide.outputs), join({in}, slide.taps),
                  x.padded(join({n, merge({group, in})}, slide.sources)), w(join({out, in}, slide.taps)));
}

Value pooling(Combine combine, Value x, const std::vector<Sliding>& axes) {
  const Slide slide(x.shape(), axes);
  const Indices planes = indices({x.extent(0), x.extent(1)});
  const Element taps = x.padded(join(planes, slide.sources));
  if (combine == Combine::Sum) return reduce(combine, join(planes, slide.outputs), slide.taps, taps);
  return extreme(combine, join(planes, slide.outputs), slide.taps, taps).value;
}

}  // namespace regio::test
