#pragma once

#include <cstdint>
#include <span>
#include <utility>

namespace regio {

/// What a run draws numbers for. Each purpose has a sequence of its own, so none needs to be saved in a checkpoint.
enum class Draw : uint8_t { Split, Order, Augmentation, Head, Adapter, Token };

/// SplitMix64. The standard library's distributions differ between platforms; this does not.
class Random {
 public:
  Random(uint64_t seed, Draw purpose, uint64_t number = 0) : state_(seed) {
    state_ = next() + static_cast<uint64_t>(purpose);
    state_ = next() + number;
    state_ = next();
  }

  uint64_t next() {
    uint64_t bits = state_ += 0x9e3779b97f4a7c15;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
  }

  /// Uniform in [-bound, bound).
  void fill(std::span<float> values, double bound) {
    for (float& value : values) value = static_cast<float>((static_cast<double>(next() >> 11) * 0x1p-52 - 1) * bound);
  }

  void shuffle(std::span<int64_t> values) {
    for (size_t left = values.size(); left > 1; --left) std::swap(values[left - 1], values[next() % left]);
  }

 private:
  uint64_t state_;
};

}  // namespace regio
