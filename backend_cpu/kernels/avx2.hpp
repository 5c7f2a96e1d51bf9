#pragma once

#include "backend_cpu/kernels/vector.hpp"
#include "backend_cpu/kernels/xsimd.hpp"

namespace regio::cpu {

struct Avx2 {
  using Floats = xsimd::batch<float, xsimd::fma3<xsimd::avx2>>;
  using Tail = int64_t;
  static constexpr int kTileRows[] = {0, 8, 6};

  static __m256i mask(Tail count) {
    return _mm256_cmpgt_epi32(_mm256_set1_epi32(static_cast<int>(count)), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
  }
  static Tail tail(int64_t count) { return count; }
  static Floats load(const float* from, Tail tail) {
    return tail == 8 ? _mm256_loadu_ps(from) : _mm256_maskload_ps(from, mask(tail));
  }
  static void store(float* to, Floats x, Tail tail) {
    tail == 8 ? _mm256_storeu_ps(to, x) : _mm256_maskstore_ps(to, mask(tail), x);
  }
  static void stream(float* to, Floats x) { _mm256_stream_ps(to, x); }
  static void end_streams() { _mm_sfence(); }
  static Floats fma(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
  static Floats at_least(Floats x, Floats low) { return _mm256_max_ps(low, x); }
  static Floats at_most(Floats x, Floats high) { return _mm256_min_ps(high, x); }
  static Floats from_bytes(const uint8_t* from) {
    return _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(from))));
  }
  static void to_bytes(uint8_t* to, Floats x) {
    const __m256i whole = _mm256_cvttps_epi32(x);
    const __m128i halves = _mm_packs_epi32(_mm256_castsi256_si128(whole), _mm256_extracti128_si256(whole, 1));
    _mm_storel_epi64(reinterpret_cast<__m128i*>(to), _mm_packus_epi16(halves, halves));
  }
};

}  // namespace regio::cpu
