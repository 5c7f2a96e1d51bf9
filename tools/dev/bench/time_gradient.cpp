// Times the gradient of a model with one float input and one output, on one thread, and prints JSON.
// The gradient arrives in new memory, so `baseline_ms` says how much of `ms` goes to getting such memory.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <exception>
#include <limits>
#include <random>
#include <regio/regio.hpp>

namespace {

regio::Tensor noise(const regio::Shape& shape) {
  regio::Tensor tensor(regio::DType::Float32, shape);
  std::minstd_rand random;
  std::uniform_real_distribution<float> uniform(-1, 1);
  for (float& value : tensor.values<float>()) value = uniform(random);
  return tensor;
}

void touch_new_memory(const regio::Shape& shape) {
  constexpr int64_t kPageBytes = 4096;
  const regio::Tensor tensor(regio::DType::Float32, shape);
  for (int64_t offset = 0; offset < tensor.size_bytes(); offset += kPageBytes) tensor.data()[offset] = std::byte{1};
}

template <class Work>
double quickest_ms(const Work& work) {
  using Clock = std::chrono::steady_clock;
  const auto end = Clock::now() + std::chrono::milliseconds(500);
  double best = std::numeric_limits<double>::infinity();
  for (int run = 0; run < 2 || Clock::now() < end; ++run) {
    const auto start = Clock::now();
    work();
    best = std::min(best, std::chrono::duration<double, std::milli>(Clock::now() - start).count());
  }
  return best;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::fputs("usage: time_gradient MODEL\n", stderr);
    return 2;
  }
  const regio::Model model = regio::Model::load(argv[1]);
  regio::Runner runner(model, {.threads = 1});
  const regio::TensorSpec& x = model.inputs().at(0);
  const regio::Tensors inputs{{x.name, noise(x.shape.value())}};
  const regio::TensorSpec y = runner.output_specs(inputs).at(0);
  const regio::Tensors arriving{{y.name, noise(y.shape.value())}};
  const double ms = quickest_ms([&] { runner.gradients(inputs, arriving); });
  const double baseline_ms = quickest_ms([&] { touch_new_memory(*x.shape); });
  std::printf("{\"ms\": %f, \"baseline_ms\": %f}\n", ms, baseline_ms);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
