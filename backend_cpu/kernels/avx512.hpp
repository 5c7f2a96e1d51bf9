#pragma once

#include "backend_cpu/kernels/vector.hpp"
#include "backend_cpu/kernels/xsimd.hpp"

namespace regio::cpu {

struct Avx512 {
  using Floats = xsimd::batch<float, xsimd::avx512bw>;
  using Tail = __mmask16;
  static constexpr int kTileRows[] = {0, 8, 8, 8, 6};

  static Tail tail(int64_t count) { return static_cast<Tail>((1U << count) - 1); }
  static Floats load(const float* from, Tail tail) { return _mm512_maskz_loadu_ps(tail, from); }
  static void store(float* to, Floats x, Tail tail) { _mm512_mask_storeu_ps(to, tail, x); }
  static void stream(float* to, Floats x) { _mm512_stream_ps(to, x); }
  static void end_streams() { _mm_sfence(); }
  static Floats fma(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
  static Floats at_least(Floats x, Floats low) { return _mm512_max_ps(low, x); }
  static Floats at_most(Floats x, Floats high) { return _mm512_min_ps(high, x); }
  static Floats from_bytes(const uint8_t* from) {
    return _mm512_cvtepi32_ps(_mm512_cvtepu8_epi32(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from))));
  }
  static void to_bytes(uint8_t* to, Floats x) {
    _mm_storeu_si128(reinterpret_cast<__m128i*>(to), _mm512_cvtepi32_epi8(_mm512_cvttps_epi32(x)));
  }
};

}  // namespace regio::cpu
