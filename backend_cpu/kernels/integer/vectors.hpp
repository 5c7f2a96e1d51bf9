// What the integer kernels share. They use the compiler's vector types, since xsimd lacks the widening products.
#pragma once

#include "backend_cpu/kernels/integer/kernels.hpp"

#define REGIO_UNROLL _Pragma("GCC unroll 16")

namespace regio::cpu {

using ByteVector = uint8_t __attribute__((vector_size(kByteLanes)));

// These take any address. `Isa` keeps each instance in the file that has its instructions.
template <class T, class Isa>
T read_as(const void* from) {
  T value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
}

template <class Isa, class T>
void write_as(void* to, T value) {
  __builtin_memcpy(to, &value, sizeof value);
}

}  // namespace regio::cpu
