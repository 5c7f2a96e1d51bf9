#pragma once

#include <string>

#include "backend_cpu/kernels/kernels.hpp"

namespace regio::cpu {

/// The kernels of the named instruction set, or of the one that REGIO_ISA names, or of the widest.
const Kernels& choose_kernels(std::string name);

}  // namespace regio::cpu
