#include "backend_cpu/kernels/neon.hpp"

#include "backend_cpu/kernels/table.hpp"

namespace regio::cpu {
namespace {

constexpr Kernels kNeon = kernels_for<Neon>("neon");

}  // namespace

const Kernels& neon_kernels() { return kNeon; }

}  // namespace regio::cpu
