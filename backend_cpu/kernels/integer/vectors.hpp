// What the integer kernels share. They use the compiler's vector types, since xsimd lacks the widening products.
#pragma once

#include "backend_cpu/kernels/integer/kernels.hpp"
#include "backend_cpu/kernels/unaligned.hpp"

#define REGIO_UNROLL _Pragma("GCC unroll 16")

namespace regio::cpu {

using ByteVector = uint8_t __attribute__((vector_size(kByteLanes)));

}  // namespace regio::cpu
