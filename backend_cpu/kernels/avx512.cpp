#include "backend_cpu/kernels/avx512.hpp"

#include "backend_cpu/kernels/table.hpp"

namespace regio::cpu {
namespace {

constexpr Kernels kAvx512 = kernels_for<Avx512>("avx512");

}  // namespace

const Kernels& avx512_kernels() { return kAvx512; }

}  // namespace regio::cpu
