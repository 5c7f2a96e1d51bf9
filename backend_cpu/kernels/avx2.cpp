#include "backend_cpu/kernels/avx2.hpp"

#include "backend_cpu/kernels/table.hpp"

namespace regio::cpu {
namespace {

constexpr Kernels kAvx2 = kernels_for<Avx2>("avx2");

}  // namespace

const Kernels& avx2_kernels() { return kAvx2; }

}  // namespace regio::cpu
