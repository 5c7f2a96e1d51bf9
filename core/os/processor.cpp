#include "core/os/processor.hpp"

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace regio {
namespace {

#if defined(__x86_64__)
constexpr uint64_t kFlushBits = 0x8040;
uint64_t float_control() { return _mm_getcsr(); }
void set_float_control(uint64_t bits) { _mm_setcsr(static_cast<unsigned>(bits)); }
#elif defined(__aarch64__)
constexpr uint64_t kFlushBits = 1 << 24;
uint64_t float_control() {
  uint64_t bits = 0;
  asm volatile("mrs %0, fpcr" : "=r"(bits));
  return bits;
}
void set_float_control(uint64_t bits) { asm volatile("msr fpcr, %0" : : "r"(bits)); }
#else
constexpr uint64_t kFlushBits = 0;
uint64_t float_control() { return 0; }
void set_float_control(uint64_t /*bits*/) {}
#endif

}  // namespace

void spin_pause() {
#if defined(__x86_64__)
  _mm_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

FlushDenormals::FlushDenormals() : saved_(float_control()) { set_float_control(saved_ | kFlushBits); }
FlushDenormals::~FlushDenormals() { set_float_control(saved_); }

}  // namespace regio
