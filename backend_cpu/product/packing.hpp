// Packing the factors of a GEMM as the micro-kernel reads them. The RHS becomes panels of a few vectors' width, each
// holding its columns for one tap after another.
#pragma once

#include "backend_cpu/weight_decoder.hpp"

namespace regio::cpu {

/// Packs the columns and taps of `span`, at its first point in the other loops.
/// Taps that fall outside the factor are guarded out, and stay unwritten.
void pack_panels(const Kernels& kernels, const ReduceStep& step, std::span<const float> factor, const Span& span,
                 int64_t width, float* panels, int64_t panel_stride);

/// The same for an encoded RHS. `scratch` has room for as many floats as the panels take.
void decode_panels(const Kernels& kernels, const ReduceStep& step, const WeightDecoder& decoder, const Span& span,
                   int64_t width, float* panels, int64_t panel_stride, float* scratch);

/// The same for one panel of codes of 8 or 16 bits, which stay as they are.
void pack_code_panel(const ReduceStep& step, const Tensor& codes, const Span& span, int64_t width, std::byte* panel);

/// Packs `rows` rows of the LHS that lie side by side into tiles of `height` rows, each holding its rows for
/// one tap after another.
void pack_rows(const float* factor, const Taps& taps, int64_t rows, int64_t height, float* tiles);

}  // namespace regio::cpu
