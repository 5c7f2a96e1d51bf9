#pragma once

#pragma GCC diagnostic push
#if !defined(__clang__)
// GCC 12 warns about the deliberately undefined registers in its own AVX-512 header.
#pragma GCC diagnostic ignored "-Wuninitialized"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <xsimd/xsimd.hpp>
#pragma GCC diagnostic pop

#ifdef __aarch64__
// xsimd divides floats and takes their roots as 32-bit ARM must, from estimates. That is inexact.
namespace xsimd::kernel {

using NeonFloats = batch<float, neon64>;

template <>
inline NeonFloats div<neon64>(const NeonFloats& lhs, const NeonFloats& rhs, requires_arch<neon>) noexcept {
  return vdivq_f32(lhs, rhs);
}

template <>
inline NeonFloats sqrt<neon64>(const NeonFloats& arg, requires_arch<neon>) noexcept {
  return vsqrtq_f32(arg);
}

}  // namespace xsimd::kernel
#endif
