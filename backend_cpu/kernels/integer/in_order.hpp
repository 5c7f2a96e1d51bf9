// Loads that stay where they are written. ARM's little cores run instructions in order, and compilers would move each
// load next to its use, or pair it with another, which takes three times as long there.
#pragma once

#include <arm_neon.h>

namespace regio::cpu {

template <class Isa>
int8x16_t load_in_order(const int8_t* from) {
  int8x16_t bytes;
  asm volatile("ldr %q0, %1" : "=w"(bytes) : "m"(*reinterpret_cast<const int8_t(*)[16]>(from)));
  return bytes;
}

/// Eight bytes, in the lower half.
template <class Isa>
int8x16_t load_half_in_order(const uint8_t* from) {
  int8x16_t bytes;
  asm volatile("ldr %d0, %1" : "=w"(bytes) : "m"(*reinterpret_cast<const uint8_t(*)[8]>(from)));
  return bytes;
}

}  // namespace regio::cpu
