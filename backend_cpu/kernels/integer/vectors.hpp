// What the integer kernels share. They use the compiler's vector types, since xsimd lacks the widening products.
//
// An `Isa` has `Floats`, `Ints`, `Unsigned` and `Bytes` of one width, and the operations that those types lack.
// `at_least` and `at_most` keep a NaN in their first operand.
#pragma once

#include "backend_cpu/kernels/integer/kernels.hpp"
#include "backend_cpu/kernels/unaligned.hpp"
#include "backend_cpu/kernels/unroll.hpp"

namespace regio::cpu {

using ByteVector = uint8_t __attribute__((vector_size(kByteLanes)));

template <class Isa>
constexpr int kIntLanes = sizeof(typename Isa::Ints) / sizeof(int32_t);
/// The vectors of sums that kByteLanes columns take.
template <class Isa>
constexpr int kBlockVectors = kByteLanes / kIntLanes<Isa>;

/// Fewer than kByteLanes bytes, and zeros. They do not pass through memory, where a wider load would wait for them.
template <class Isa>
ByteVector read_first(const uint8_t* from, int64_t count) {
  using Halves = uint64_t __attribute__((vector_size(kByteLanes)));
  uint64_t rest = 0;
  for (int64_t i = count; i > (count & 8); --i) rest = rest << 8 | from[i - 1];
  return ByteVector(count < 8 ? Halves{rest, 0} : Halves{read_as<uint64_t, Isa>(from), rest});
}

/// For short rows. Not a call, which would cost the loops around it their registers.
template <class Isa>
void copy_few(void* target, const void* source, int64_t size_bytes) {
  auto* to = static_cast<uint8_t*>(target);
  const auto* from = static_cast<const uint8_t*>(source);
  int64_t i = 0;
  for (; i + 8 <= size_bytes; i += 8) {
    write_as<Isa>(to + i, read_as<uint64_t, Isa>(from + i));
    asm("");
  }
  for (; i < size_bytes; ++i) {
    to[i] = from[i];
    asm("");
  }
}

}  // namespace regio::cpu
