// Instantiates the kernels of integer products for one instruction set.
#pragma once

#include "backend_cpu/kernels/integer/depthwise.hpp"
#include "backend_cpu/kernels/integer/gemm.hpp"

namespace regio::cpu {

template <class Isa>
constexpr IntegerKernels integer_kernels_of(const GemmKernel* gemm) {
  using Passes = BlockPasses<Isa>;
  return {gemm,
          {SlidingWindow<Isa>::slide, Isa::kWindowFormat, Isa::kWindowGroup},
          Passes::centre,
          Passes::sums_to_floats,
          Passes::sums_to_bytes,
          Passes::bytes_to_bytes};
}

}  // namespace regio::cpu
