#pragma once

#include <cstdint>

namespace regio {

/// How products are taken. Weights, sums and results are float32 under both.
enum class Precision : uint8_t {
  Float32,  ///< As the file says.
  Mixed,    ///< Large products round their factors to 16 bits, where the processor multiplies those faster.
};

}  // namespace regio
