// Prints the GFLOP/s that one core reaches in fused multiply-adds on registers of VECTOR_BYTES.
#include <algorithm>
#include <chrono>
#include <cstdio>

namespace {

using Vector = float __attribute__((vector_size(VECTOR_BYTES)));

// Enough independent sums to fill every pipeline, and few enough to stay in registers.
#ifdef __aarch64__
constexpr int kSums = 24;
#else
constexpr int kSums = 12;
#endif
constexpr int kRepeats = 2'000'000;
constexpr int kBursts = 30;

// Volatile, so that the compiler can neither work the sums out nor drop them.
volatile float opaque = 0.5F;
volatile Vector kept;

double burst_gflops() {
  const auto start = std::chrono::steady_clock::now();
  const Vector factor = Vector{} + opaque;
  Vector sums[kSums];
  for (Vector& sum : sums) sum = Vector{} + opaque;
  for (int repeat = 0; repeat < kRepeats; ++repeat) {
#pragma GCC unroll 24
    for (Vector& sum : sums) sum = sum * factor + factor;
  }
  for (const Vector& sum : sums) kept = sum;
  const std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;
  return 2.0 * kRepeats * kSums * sizeof(Vector) / sizeof(float) / time.count();
}

}  // namespace

int main() {
  double best = 0;
  for (int burst = 0; burst < kBursts; ++burst) best = std::max(best, burst_gflops());
  std::printf("%f\n", best);
}
