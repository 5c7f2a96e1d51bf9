// What the integer kernels share. They use the compiler's vector types, since xsimd lacks the widening products.
#pragma once

#include "backend_cpu/kernels/integer/kernels.hpp"
#include "backend_cpu/kernels/unaligned.hpp"
#include "backend_cpu/kernels/unroll.hpp"

namespace regio::cpu {

using ByteVector = uint8_t __attribute__((vector_size(kByteLanes)));

}  // namespace regio::cpu
