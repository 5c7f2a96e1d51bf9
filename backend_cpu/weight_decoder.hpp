// Reading parts of an encoded constant as floats.
#pragma once

#include "backend_cpu/kernels/decoding/kernels.hpp"
#include "backend_cpu/runner.hpp"

namespace regio::cpu {

class WeightDecoder {
 public:
  WeightDecoder(const Encoding& encoding, const Kernels& kernels);

  const Encoding& encoding() const { return encoding_; }
  const WideningKernels& kernels() const { return kernels_; }

  /// The numbers at `first`, `first + stride`...
  void decode(int64_t first, int64_t stride, int64_t count, float* out) const;
  /// The scales and zero points of `count` neighbouring blocks, from that of the code at `position` on.
  void read_parameters(int64_t position, int64_t count, float* scales, float* zero_points) const;
  /// The elements [first, first + count) of the codes, the scales or the zero points, or of a copy of them.
  void widen(const Tensor& elements, int64_t first, int64_t count, float* out) const;

 private:
  void decode_run(int64_t first, int64_t count, float* out) const;
  /// Also decodes the codes in between, which costs less than starting a run for each.
  void decode_and_pick(int64_t first, int64_t stride, int64_t count, float* out) const;
  /// Applies the scales and zero points to the widened codes of a run.
  void scale(int64_t first, int64_t count, float* numbers) const;
  bool share_a_block(int64_t position, int64_t other) const;

  Encoding encoding_;
  const WideningKernels& kernels_;
};

/// The encoding of a constant that is worth keeping so, or null: small ones are decoded once.
const Encoding* kept_encoding(const Buffer& buffer);

}  // namespace regio::cpu
