// Optional instructions of 64-bit ARM, which only the operating system can tell a program about.
#pragma once

namespace regio {

struct ArmFeatures {
  bool dot_product = false;
  bool int8_matrices = false;
  bool bfloat16_matrices = false;  ///< Only where they outrun float32.
};

/// None on other processors, and where the system does not say.
ArmFeatures arm_features();

}  // namespace regio
